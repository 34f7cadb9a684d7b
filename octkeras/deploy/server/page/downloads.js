// Verdicts and labels as CSV. They are made here, so that they can be saved with the server down.

import { nameOf } from "./connection.js";

const WHOSE = ["patient", "eye", "visit", "series", "selection"];

export const DOWNLOADS = {
  "csv-eye": (eyes) => verdicts("eyes.csv", eyes, "eye_columns", (eye) => [eye.verdict]),
  "csv-scan": (eyes) => verdicts("verdicts.csv", eyes, "columns", (eye) => eye.rows),
  // A reader picks the frames to label, so these may train a model but never calibrate one.
  "labels-frame": (eyes) => ({
    name: "frame-labels.csv",
    columns: ["path", "frame", "label", ...WHOSE],
    rows: eyes.flatMap((eye) => eye.rows.filter((row) => row.mine).map((row) => labelled(row, row.mine, "chosen"))),
  }),
  "labels-eye": (eyes) => {
    const read = eyes.filter((eye) => eye.verdict.decision !== "error");
    const selection = read.every((eye) => eye.mine) ? "drawn" : "chosen";
    const rowsOf = (eye) => eye.rows.map((row) => ({ ...labelled(row, eye.mine, selection), level: "eye" }));
    const rows = read.filter((eye) => eye.mine).flatMap(rowsOf);
    return { name: "eye-labels.csv", columns: ["path", "frame", "label", ...WHOSE, "level"], rows };
  },
};

function verdicts(name, eyes, which, rowsOf) {
  const mixed = new Set(eyes.map((eye) => eye.model.fingerprint)).size > 1;
  const columns = [...new Set(eyes.flatMap((eye) => eye.model[which])), ...(mixed ? ["model"] : [])];
  return { name, columns, rows: eyes.flatMap((eye) => rowsOf(eye).map((row) => ({ ...row, model: nameOf(eye.model) }))) };
}

// With no patient id, each eye stands for a patient.
function labelled(row, label, selection) {
  return { ...row, label, selection, patient: row.patient ?? (row.series === "." ? row.path : row.series) };
}

export function save({ name, columns, rows }) {
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column]))];
  const text = lines.map((cells) => `${cells.map(cell).join(",")}\n`).join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

// A spreadsheet would run text that starts like a formula.
function cell(value) {
  if (typeof value !== "string") return { true: "True", false: "False" }[value] ?? value ?? "";
  return `"${value.replace(/^(?='*\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|'*[\t\r\n])/, "'").replaceAll('"', '""')}"`;
}
