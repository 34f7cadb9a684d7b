// Joins the parts, and keeps the toolbar and the status line true.

import { Connection, nameOf } from "./connection.js";
import { DOWNLOADS, save } from "./downloads.js";
import { onDrop } from "./dropping.js";
import { $, kindOf } from "./elements.js";
import { Intake } from "./intake.js";
import { Viewer } from "./viewer.js";
import { Worklist } from "./worklist.js";

const KINDS = { finding: "with a finding", refer: "referred", reject: "rejected", error: "unreadable", trust: "trusted as healthy" };

const connection = new Connection(describe);
const intake = new Intake(connection, refresh);
const viewer = new Viewer(refresh);
const worklist = new Worklist((eye, row) => viewer.show(eye, row, connection.model));
const eyes = () => [...intake.eyes.values()];

await connection.ready();
$("toolbar").hidden = false;
$("choose").focus();
onDrop((files) => intake.take(files));
for (const [button, input] of [["choose", "files"], ["choose-folder", "folder"]]) {
  $(button).addEventListener("click", () => $(input).click());
  $(input).addEventListener("change", () => {
    intake.take([...$(input).files].map((file) => ({ name: file.webkitRelativePath || file.name, file })));
    $(input).value = "";
  });
}
for (const [id, table] of Object.entries(DOWNLOADS)) $(id).addEventListener("click", () => save(table(eyes())));
$("clear").addEventListener("click", () => {
  if (!confirm("Discard all results and labels?")) return;
  intake.clear();
  viewer.clear();
  refresh();
  $("choose").focus();
});
addEventListener("beforeunload", (event) => intake.eyes.size && event.preventDefault());

function describe(model) {
  $("about").textContent = `Model ${nameOf(model)}. It knows only ${model.metadata.classes.join(", ")}.`;
  const classes = new Set([model, ...eyes().map((eye) => eye.model)].flatMap(({ urgency }) => urgency));
  $("only").replaceChildren(new Option("All classes", ""), ...[...classes].map((name) => new Option(name, name)));
  refresh();
}

function refresh() {
  const [all, waiting] = [eyes(), intake.waiting];
  const groups = Object.groupBy(all, (eye) => kindOf(eye.verdict, eye.model));
  const counts = Object.entries(KINDS).flatMap(([kind, words]) => (groups[kind] ? [`${groups[kind].length} ${words}`] : []));
  const done = all.length ? `${counted(all.length, "eye")}: ${counts.join(", ")}.` : "";
  $("status").textContent = waiting ? `${done} Reading ${counted(waiting, "file")}…` : done;
  $("empty").hidden = all.length > 0;
  $("work").hidden = !all.length;
  $("clear").disabled = !all.length && !waiting;
  $("csv-eye").disabled = $("csv-scan").disabled = !all.length;
  $("labels-frame").hidden = !all.some((eye) => eye.rows.some((row) => row.mine));
  $("labels-eye").hidden = !all.some((eye) => eye.mine);
  worklist.show(all, connection.model);
}

function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
