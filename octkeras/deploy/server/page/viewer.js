// One study: its scan under the heatmap, its verdict, and for a volume the frame slider.

import { $, DECISIONS, badge, element, listed, percent, sentence } from "./elements.js";

const needsLook = (row) => row.decision !== "trust";

export class Viewer {
  #rows = [];

  constructor(metadata) {
    this.classes = metadata.classes;
    const coverage = Number((100 * metadata.calibration.coverage).toFixed(2));
    $("coverage").textContent =
      `Such sets hold the true class ${coverage}% of the time, ` +
      "on average over patients like those that the model was calibrated on.";
    $("frame").addEventListener("input", () => this.#showFrame($("frame").valueAsNumber));
    $("next-doubtful").addEventListener("click", () => this.#showDoubtful($("frame").valueAsNumber));
    $("fade").addEventListener("input", fade);
    fade();
  }

  show({ name, rows, volume }) {
    this.#rows = rows;
    $("name").textContent = name;
    $("frame").max = rows.length - 1;
    $("volume").hidden = !volume;
    if (volume) this.#showVolume(volume);
    this.#showDoubtful(-1);
  }

  clear() {
    this.#rows = [];
    for (const id of ["picture", "overlay"]) setPicture($(id), null);
    for (const id of ["name", "marks"]) $(id).replaceChildren();
  }

  #showVolume(volume) {
    $("volume-badge").replaceChildren(badge(volume.decision));
    $("volume-reason").textContent = sentence(volume.reason);
    $("volume-findings").textContent = volume.findings && volume.decision !== "reject" ? findings(volume) : "";
    $("doubtful-frames").textContent = volume.doubtful_frames
      ? `Frames ${volume.doubtful_frames.replaceAll(" ", ", ")}. Solid marks are referred, striped ones rejected.`
      : "";
    $("next-doubtful").disabled = !this.#rows.some(needsLook);
    $("marks").style.setProperty("--frames", this.#rows.length);
    $("marks").replaceChildren(...this.#rows.map((row, index) => this.#mark(row, index)));
  }

  #mark(row, index) {
    const mark = element("span", row.decision);
    mark.style.left = `${(100 * index) / (this.#rows.length - 1)}%`;
    mark.title = `Frame ${row.frame}: ${row.decision}`;
    mark.addEventListener("click", () => this.#showFrame(index));
    return mark;
  }

  // The next such frame, going round; the first frame if none needs a look.
  #showDoubtful(after) {
    const next = this.#rows.findIndex((row, index) => index > after && needsLook(row));
    this.#showFrame(next >= 0 ? next : Math.max(this.#rows.findIndex(needsLook), 0));
  }

  #showFrame(index) {
    const row = this.#rows[index];
    const { word, meaning } = DECISIONS[row.decision];
    $("frame").value = index;
    $("frame").setAttribute("aria-valuetext", `Frame ${row.frame}: ${word} ${row.label ?? ""}`);
    $("frame-name").textContent = `Frame ${row.frame} (0–${this.#rows.at(-1).frame})`;

    $("figure").hidden = !row.picture;
    $("fading").hidden = !row.overlay;
    for (const id of ["picture", "overlay"]) setPicture($(id), row[id]);

    $("badge").replaceChildren(badge(row.decision));
    $("label").textContent = row.label ?? "No diagnosis";
    $("reason").textContent = sentence(row.reason);
    $("meaning").textContent = meaning;

    const labelled = row.label !== null;
    const set = labelled ? listed(row.prediction_set, " or ") || "Empty" : "";
    $("diagnosis").hidden = !labelled;
    $("set").textContent = set;
    $("probabilities").replaceChildren(...(labelled ? this.classes : []).map((name) => bar(name, row)));
  }
}

function findings(volume) {
  const found = `Frames by label. ${listed(volume.finding_frames.replace(/(\d) (?=\d)/g, "$1, "), "; ")}.`;
  return volume.not_excluded ? `${found} Not ruled out: ${listed(volume.not_excluded)}.` : found;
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
