// Pieces that the worklist and the viewer share. Text only ever becomes a text node.

// In the worklist's order.
export const DECISIONS = {
  refer: {
    sign: "?",
    word: "Refer",
    meaning: "The label is not reliable enough. A person should read this scan.",
  },
  reject: {
    sign: "✕",
    word: "Reject",
    meaning: "The model cannot judge this image. Check that it is a retinal B-scan, and have a person read it.",
  },
  error: { sign: "!", word: "Error", meaning: "No verdict was made." },
  trust: {
    sign: "✓",
    word: "Trust",
    meaning: "The label can be relied on. This does not mean that the eye is healthy.",
  },
};

export const $ = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function badge(decision) {
  const sign = element("span", "", `${DECISIONS[decision].sign} `);
  sign.setAttribute("aria-hidden", "true");
  return element("span", `badge ${decision}`, sign, DECISIONS[decision].word);
}

export function sentence(text) {
  return text[0].toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
}

// A model is never certain, so rounding must not say that it is.
export function percent(probability) {
  if (probability > 0.999) return "> 99.9%";
  return probability < 0.001 ? "< 0.1%" : `${(100 * probability).toFixed(1)}%`;
}

export const listed = (names, separator = ", ") => names.split("|").join(separator);
