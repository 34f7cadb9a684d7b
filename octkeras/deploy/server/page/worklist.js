// The eyes or the scans, the most urgent first. An item is {eye, row, whole, name}.

import { $, badge, element, firstRow } from "./elements.js";
import { eyeName } from "./wording.js";

const STEPS = { ArrowDown: 1, ArrowUp: -1, Home: -Infinity, End: Infinity };
const MOST_SHOWN = 2000;

export class Worklist {
  #eyes = [];
  #items = [];
  #selected = null;
  #chosen = false; // until a person picks an item, the selection follows the top of the list

  constructor(onSelect) {
    this.onSelect = onSelect;
    $("worklist").addEventListener("keydown", (event) => Object.hasOwn(STEPS, event.key) && this.step(event));
    for (const type of ["focusin", "pointerdown"]) $("work").addEventListener(type, () => (this.#chosen = true));
    for (const id of ["search", "only", "unit"]) {
      $(id).addEventListener("input", () => {
        this.#selected = null;
        this.show(this.#eyes, this.model);
      });
    }
  }

  show(eyes, model) {
    [this.#eyes, this.model] = [eyes, model];
    if (!eyes.length) this.#chosen = false;
    const focused = $("worklist").contains(document.activeElement);
    const matching = itemsOf(eyes).sort((one, other) => rank(one) - rank(other));
    this.#items = matching.slice(0, MOST_SHOWN);
    $("worklist").replaceChildren(...this.#items.map((item) => this.#option(item)));
    $("no-match").textContent = matching.length ? `The first ${MOST_SHOWN} are listed. Search for others.` : "Nothing matches.";
    $("no-match").hidden = matching.length > 0 && matching.length <= MOST_SHOWN;
    const kept = this.#chosen && this.#items.find((item) => isSame(item, this.#selected));
    if (this.#items.length) this.#select(kept || this.#items[0], focused);
  }

  step(event) {
    event.preventDefault();
    const index = this.#items.indexOf(this.#selected) + STEPS[event.key];
    const item = this.#items[Math.min(Math.max(index, 0), this.#items.length - 1)];
    if (item) this.#select(item, true);
  }

  #select(item, focus) {
    const [before, changed] = [this.#selected, !isSame(item, this.#selected)];
    this.#selected = item;
    for (const { option } of before ? [before, item] : [item]) {
      option.setAttribute("aria-selected", option === item.option);
      option.tabIndex = option === item.option ? 0 : -1;
    }
    if (focus) item.option.focus();
    this.onSelect(item.eye, changed ? item.row : null);
  }

  #option(item) {
    const { eye, row, whole, name } = item;
    const verdict = whole ? eye.verdict : row;
    const others = whole ? findings(verdict).filter((found) => found !== verdict.label) : [];
    const mine = whole ? (eye.mine ?? (eye.rows.length === 1 && row.mine)) : row.mine;
    const gist = [
      verdict.label ?? "No diagnosis",
      others.length && `possibly ${others.join(", ")}`,
      whole && eye.rows.length > 1 && `${eye.rows.length} frames`,
      mine && `yours: ${mine}`,
      eye.model.fingerprint !== this.model.fingerprint && "earlier model",
    ];
    const parts = [element("strong", "", gist.filter(Boolean).join(" · ")), element("bdi", "", name)];
    item.option = element("div", "", badge(verdict, eye.model), ...parts);
    item.option.setAttribute("role", "option");
    item.option.setAttribute("aria-selected", false);
    item.option.tabIndex = -1;
    item.option.addEventListener("click", () => this.#select(item, true));
    return item.option;
  }
}

const isSame = (one, other) => one.eye === other?.eye && (one.whole || one.row === other.row);
const findings = (verdict) => (verdict.findings ? verdict.findings.split("|").map((part) => part.replace(/: [^:]*$/, "")) : []);

function itemsOf(eyes) {
  const [text, only] = [$("search").value.trim().toLowerCase(), $("only").value];
  const has = (name) => name.toLowerCase().includes(text);
  return eyes.flatMap((eye) => {
    const named = has(eyeName(eye));
    const rows = eye.rows.filter((row) => (named || has(row.path)) && (!only || row.label === only));
    if ($("unit").value === "scans") {
      return rows.map((row) => ({ eye, row, whole: false, name: row.path + (row.frame ? `, frame ${row.frame}` : "") }));
    }
    const isOfClass = !only || [eye.verdict.label, ...findings(eye.verdict)].includes(only);
    const row = rows.includes(firstRow(eye)) ? firstRow(eye) : rows[0];
    return row && isOfClass ? [{ eye, row, whole: true, name: eyeName(eye) }] : [];
  });
}

// Diseases by their urgency, seen or suspected; then what else a person must read; then the healthy.
function rank({ eye, row, whole }) {
  const [verdict, { urgency, healthy }] = [whole ? eye.verdict : row, eye.model];
  const diseases = [verdict.label, ...findings(verdict)].filter((name) => name !== null && name !== healthy);
  const doubt = ["trust", "error", "reject", "refer"].indexOf(verdict.decision);
  if (!diseases.length) return 1000 - doubt;
  const worst = Math.min(...diseases.map((name) => urgency.indexOf(name)));
  return worst + (urgency[worst] === verdict.label ? 0 : 0.5) + doubt / 10;
}
