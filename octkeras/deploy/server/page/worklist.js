// The files, doubtful ones first. A study is a file's {name, rows, volume, decision}.

import { $, DECISIONS, badge, element, listed, percent } from "./elements.js";

const ORDER = Object.keys(DECISIONS);
const STEPS = { ArrowDown: 1, ArrowUp: -1, Home: -Infinity, End: Infinity };

export class Worklist {
  studies = [];
  #options = new Map();
  #selected = null;
  #chosen = false; // until a person picks a study, the selection follows the top of the list

  constructor(onSelect) {
    this.onSelect = onSelect;
    $("worklist").addEventListener("keydown", (event) => this.#step(event));
  }

  add(study) {
    const option = optionFor(study);
    option.addEventListener("click", () => this.#choose(study));
    const next = this.studies.find((other) => compare(study, other) < 0);
    this.studies.splice(next ? this.studies.indexOf(next) : this.studies.length, 0, study);
    $("worklist").insertBefore(option, this.#options.get(next) ?? null);
    this.#options.set(study, option);
    if (!this.#chosen) this.#select(this.studies[0]);
  }

  keepSelection() {
    this.#chosen = true;
  }

  clear() {
    this.studies = [];
    this.#options.clear();
    this.#selected = null;
    this.#chosen = false;
    $("worklist").replaceChildren();
  }

  #step(event) {
    if (!Object.hasOwn(STEPS, event.key)) return;
    event.preventDefault();
    const index = this.studies.indexOf(this.#selected) + STEPS[event.key];
    this.#choose(this.studies[Math.min(Math.max(index, 0), this.studies.length - 1)]);
  }

  #choose(study) {
    this.keepSelection();
    this.#select(study);
    this.#options.get(study).focus();
  }

  #select(study) {
    if (study === this.#selected) return;
    if (this.#selected) mark(this.#options.get(this.#selected), false);
    mark(this.#options.get(study), true);
    this.#selected = study;
    this.onSelect(study);
  }
}

function compare(one, other) {
  const byDecision = ORDER.indexOf(one.decision) - ORDER.indexOf(other.decision);
  return byDecision || leastConfidence(one) - leastConfidence(other);
}

function leastConfidence({ rows }) {
  return Math.min(...rows.map((row) => (row.label === null ? 0 : row.confidence)));
}

function optionFor(study) {
  const name = element("bdi", "", study.name);
  const option = element("div", "", badge(study.decision), name, element("small", "", gist(study)));
  option.setAttribute("role", "option");
  option.title = study.name;
  mark(option, false);
  return option;
}

function mark(option, selected) {
  option.setAttribute("aria-selected", selected);
  option.tabIndex = selected ? 0 : -1;
}

function gist({ rows: [row], volume, decision }) {
  if (decision === "error") return "No verdict";
  if (decision === "reject") return "No diagnosis";
  if (volume) return `${volume.frames} frames · ${listed(volume.findings)}`;
  return `${row.label} · ${percent(row.confidence)}`;
}
