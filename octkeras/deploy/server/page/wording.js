// Verdicts in a clinician's words.

const SPOKEN = { DRUSEN: "drusen", NORMAL: "normal" };
const UNREADABLE = "This does not look like a readable B-scan.";
const OTHER_DISEASE = "Could be a disease that the model does not know.";
const UNSURE = (row) => `Probably ${spoken(row.label)}, but the model is not sure.`;
// By `reason_code`.
const REASONS = [
  (row, model) => (row.label === model.healthy ? "No sign of the diseases that the model knows." : `Clear signs of ${spoken(row.label)}.`),
  () => "This is unlike the scans that the model learnt from: another scanner, or no B-scan.",
  UNSURE,
  (row) => `Could be ${[...new Set([row.label, ...row.prediction_set.split("|")])].map(spoken).join(" or ")}.`,
  UNSURE,
  UNSURE,
  (row) => `Looks like ${spoken(row.label)}, which a person always checks.`,
  () => UNREADABLE,
  () => UNREADABLE,
  () => OTHER_DISEASE,
  () => OTHER_DISEASE,
  (row) => `Looks like ${spoken(row.label)}, but the model has not been checked on scans like this.`,
  () => "Lines or false colour may hide something. Export the scan without them.",
];

const spoken = (name) => SPOKEN[name] ?? name;

export function sentence(text) {
  return text[0].toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
}

export function frameReason(row, model) {
  return REASONS[row.reason_code]?.(row, model) ?? sentence(row.reason);
}

export function eyeReason({ verdict, model }, first) {
  if (verdict.reason.endsWith(first.reason)) return `Frame ${first.slice}: ${frameReason(first, model)}`;
  return sentence(verdict.reason.replace(/\bDRUSEN\b/, spoken).replace(/^slice/, "frame"));
}

export function eyeName({ verdict, rows }) {
  const side = { R: "right eye", L: "left eye" }[verdict.eye] ?? verdict.eye;
  const [{ path }] = rows;
  const place = rows.every((row) => row.path === path) ? path : path.replace(/\/?[^/]*$/, "");
  return [verdict.patient, side, verdict.visit, place].filter(Boolean).join(" · ");
}

// A model is never certain, so rounding must not say that it is.
export function percent(probability) {
  if (probability > 0.999) return "> 99.9%";
  return probability < 0.001 ? "< 0.1%" : `${(100 * probability).toFixed(1)}%`;
}
