// Sends the files one at a time, so that each appears as soon as it is judged.

import * as api from "./api.js";
import { onDrop } from "./dropping.js";
import { $, DECISIONS } from "./elements.js";
import { Viewer } from "./viewer.js";
import { Worklist } from "./worklist.js";

const about = await unlock();
const viewer = new Viewer(about.metadata);
const worklist = new Worklist((study) => viewer.show(study));
let batch = newBatch();

describe(about.metadata);
refresh();
$("toolbar").hidden = false;
$("choose").focus();
$("choose").addEventListener("click", () => $("files").click());
$("files").addEventListener("change", () => {
  take([...$("files").files].map((file) => ({ name: file.name, file })));
  $("files").value = "";
});
onDrop(take);
for (const by of ["scan", "volume"]) $(`csv-${by}`).addEventListener("click", () => download(by));
for (const type of ["focusin", "pointerdown"]) $("work").addEventListener(type, () => worklist.keepSelection());
$("clear").addEventListener("click", clear);

async function unlock() {
  for (let attempt = 0; ; attempt++) {
    try {
      const model = await api.model();
      $("unlock").hidden = true;
      return model;
    } catch (error) {
      if (error.status !== 401) $("status").textContent = error.message;
      if (error.status !== 401 && !attempt) throw error;
      $("wrong-token").textContent = attempt ? "That token was not accepted." : "";
      api.useToken(await askToken());
    }
  }
}

function askToken() {
  $("unlock").hidden = false;
  $("token").focus();
  return new Promise((resolve) => {
    $("unlock").onsubmit = (event) => {
      event.preventDefault();
      resolve($("token").value.trim());
      $("token").value = "";
    };
  });
}

function describe({ architecture, precision, classes, split_by, calibration }) {
  const { scans, patients } = calibration;
  $("about").textContent =
    `${architecture} (${precision}), calibrated on ${scans} scans of ${patients} ${split_by}s. ` +
    `It knows only ${classes.join(", ")}.`;
}

// Everything since the last Clear, which abandons it whole.
function newBatch() {
  return { waiting: [], names: new Set(), stop: new AbortController() };
}

// Exports reuse names such as IM0001, and two eyes must not pass for one.
function distinct(name) {
  let candidate = name;
  for (let copy = 2; batch.names.has(candidate); copy++) candidate = `${name} (${copy})`;
  batch.names.add(candidate);
  return candidate;
}

async function take(files) {
  const { waiting, stop } = batch;
  const idle = !waiting.length;
  for (const { name, file } of files) waiting.push({ name: distinct(name), file });
  refresh();
  while (idle && waiting.length) {
    const study = await judge(waiting[0], stop.signal);
    if (stop.signal.aborted) return;
    waiting.shift();
    worklist.add(study);
    refresh();
  }
}

async function judge({ name, file }, signal) {
  const named = (rows) => rows.map((row) => ({ ...row, path: name }));
  try {
    if (!file) throw new Error("The browser could not open it.");
    if (file.size > about.max_upload_bytes) {
      throw new Error(`It is over the server's limit of ${about.max_upload_bytes / 1e6} MB.`);
    }
    const rows = named(await api.predict(file, signal));
    const volume = rows.length > 1 ? await api.volume(rows, signal) : null;
    return { name, rows, volume, decision: (volume ?? rows[0]).decision };
  } catch (error) {
    const blank = Object.fromEntries(about.columns.map((column) => [column, null]));
    const rows = error.rows ?? [{ ...blank, frame: 0, decision: "error", reason: error.message }];
    return { name, rows: named(rows), volume: null, decision: "error" };
  }
}

function refresh() {
  const { studies } = worklist;
  const waiting = batch.waiting.length;
  const counts = Object.keys(DECISIONS)
    .map((decision) => [studies.filter((study) => study.decision === decision).length, decision])
    .filter(([count]) => count)
    .map((pair) => pair.join(" "));
  const done = studies.length ? `${count(studies.length)}: ${counts.join(", ")}.` : "";
  $("status").textContent = waiting ? `${done} Reading ${count(waiting)}…` : done;
  $("empty").hidden = studies.length > 0;
  $("work").hidden = !studies.length;
  $("clear").disabled = !studies.length && !waiting;
  $("csv-volume").hidden = !studies.some((study) => study.volume);
  // A table that lacks the files still waiting would look complete.
  $("csv-scan").disabled = $("csv-volume").disabled = !studies.length || waiting > 0;
}

function count(files) {
  return `${files} file${files === 1 ? "" : "s"}`;
}

async function download(by) {
  try {
    const href = URL.createObjectURL(await api.csv(worklist.studies.flatMap((study) => study.rows), by));
    const download = by === "scan" ? "verdicts.csv" : "volumes.csv";
    Object.assign(document.createElement("a"), { href, download }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    $("status").textContent = `No CSV was made. ${error.message}`;
  }
}

function clear() {
  batch.stop.abort();
  batch = newBatch();
  worklist.clear();
  viewer.clear();
  refresh();
  $("choose").focus();
}
