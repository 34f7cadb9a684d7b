// One eye: its verdict, a strip of its frames, one frame under its heatmap, and the reader's labels.

import { nameOf } from "./connection.js";
import { $, badge, element, firstRow } from "./elements.js";
import { eyeName, eyeReason, frameReason, percent, sentence } from "./wording.js";

// Okabe and Ito's colours, which people with colour blindness can tell apart.
const COLOURS = ["#d55e00", "#cc79a7", "#0072b2", "#56b4e9", "#009e73", "#e69f00", "#000000", "#f0e442"];

export class Viewer {
  #eye = null;
  #row = null;

  constructor(onLabel) {
    this.onLabel = onLabel;
    $("frame").addEventListener("input", () => this.#showFrame($("frame").valueAsNumber));
    $("frame-label").addEventListener("change", () => this.#label(this.#row, $("frame-label").value));
    $("own-eye-label").addEventListener("change", () => this.#label(this.#eye, $("own-eye-label").value));
    document.addEventListener("keydown", (event) => this.#key(event));
    $("fade").addEventListener("input", fade);
    fade();
  }

  // Without a row, the frame stays as it is.
  show(eye, row, current) {
    const { verdict, rows, model } = (this.#eye = eye);
    $("name").textContent = eyeName(eye);
    $("earlier").hidden = model.fingerprint === current.fingerprint;
    $("earlier").textContent = `From an earlier model, ${nameOf(model)}.`;
    $("eye").hidden = rows.length < 2;
    $("eye-badge").replaceChildren(badge(verdict, model));
    $("eye-label").textContent = `This eye: ${verdict.label ?? "no diagnosis"}`;
    $("eye-reason").textContent = eyeReason(eye, firstRow(eye));
    $("frame").max = rows.length - 1;
    $("strip").replaceChildren(...rows.map((row, index) => this.#mark(row, index)));
    const present = model.urgency.filter((name) => rows.some((row) => row.label === name));
    const key = present.map((name) => element("span", "key", swatch(name, model), name));
    $("legend").replaceChildren(...key, "Short marks are unsure frames; striped ones have no label.");
    const { classes } = model.metadata;
    for (const id of ["frame-label", "own-eye-label"]) {
      $(id).replaceChildren(new Option("none", ""), ...classes.map((name) => new Option(name, name)));
    }
    const digits = classes.slice(0, 9).map((name, index) => `${index + 1} ${name}`);
    $("keys").textContent = `Keys: C confirms, ${digits.join(", ")}, 0 none. With Shift, for the eye. Arrows move.`;
    this.#showFrame(Math.max(rows.indexOf(row ?? this.#row), 0));
  }

  clear() {
    this.#eye = this.#row = null;
    for (const id of ["picture", "overlay"]) setPicture($(id), null);
    for (const id of ["name", "strip"]) $(id).replaceChildren();
  }

  #key(event) {
    if (!this.#eye || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("select, input:not([type=range])")) return;
    const [target, verdict] = event.shiftKey ? [this.#eye, this.#eye.verdict] : [this.#row, this.#row];
    const digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
    const label = digit ? ["", ...this.#eye.model.metadata.classes][digit] : event.key.toLowerCase() === "c" ? verdict.label : null;
    const step = event.target.matches("input") ? 0 : { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (typeof label === "string") this.#label(target, label);
    else if (step) this.#showFrame(this.#eye.rows.indexOf(this.#row) + step);
  }

  #label(target, label) {
    target.mine = label || undefined;
    this.onLabel();
  }

  #mark(row, index) {
    const mark = swatch(row.label, this.#eye.model);
    mark.className = row.decision + (row.mine ? " labelled" : "");
    mark.title = `Frame ${row.slice}: ${row.label ?? row.decision}`;
    mark.addEventListener("click", () => this.#showFrame(index));
    return mark;
  }

  #showFrame(index) {
    const { rows, model, mine } = this.#eye;
    if (!rows[index]) return;
    const row = (this.#row = rows[index]);
    $("frame").value = index;
    $("frame").setAttribute("aria-valuetext", `Frame ${row.slice}: ${row.decision} ${row.label ?? ""}`);
    $("frame-name").textContent = rows.length > 1 ? `Frame ${row.slice} · ${row.path.split("/").at(-1)}` : "";

    $("figure").hidden = !row.picture;
    $("fading").hidden = !row.overlay;
    for (const id of ["picture", "overlay"]) setPicture($(id), row[id]);

    const labelled = row.label !== null;
    $("badge").replaceChildren(badge(row, model));
    $("label").textContent = row.label ?? "No diagnosis";
    $("reason").textContent = frameReason(row, model);
    const unfamiliar = labelled && row.familiar === false && "The model was not calibrated on scans like this.";
    $("remarks").textContent = [row.note && sentence(row.note), unfamiliar].filter(Boolean).join(" ");
    $("diagnosis").hidden = !labelled;
    $("probabilities").replaceChildren(...(labelled ? model.metadata.classes : []).map((name) => bar(name, row)));
    $("frame-label").value = row.mine ?? "";
    $("own-eye-label").value = mine ?? "";
  }
}

function swatch(label, { urgency, healthy }) {
  const made = element("i", "");
  const colour = label === healthy ? "#b9c2ca" : COLOURS[urgency.indexOf(label) % COLOURS.length];
  if (label !== null) made.style.background = colour;
  return made;
}

function bar(name, row) {
  const probability = row[`p_${name}`];
  const fill = element("div", "bar");
  fill.style.width = `${100 * probability}%`;
  const cells = [element("th", "", name), element("td", "", fill), element("td", "", percent(probability))];
  return element("tr", row.prediction_set.split("|").includes(name) ? "member" : "", ...cells);
}

function setPicture(image, url) {
  image.hidden = !url;
  if (url) image.src = url;
  else image.removeAttribute("src");
}

function fade() {
  $("overlay").style.opacity = $("fade").valueAsNumber / 100;
}
