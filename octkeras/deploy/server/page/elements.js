// Pieces that the worklist and the viewer share. Text only ever becomes a text node.

const BADGES = {
  finding: "● Finding",
  refer: "? Refer",
  reject: "✕ Reject",
  error: "! Error",
  trust: "✓ Trust",
};

export const $ = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// A trusted disease is a finding, which must not look like a trusted healthy eye.
export function kindOf({ decision, label }, model) {
  return decision === "trust" && label !== model.healthy ? "finding" : decision;
}

export function badge(verdict, model) {
  const kind = kindOf(verdict, model);
  return element("span", `badge ${kind}`, BADGES[kind]);
}

export function firstRow({ verdict, rows }) {
  return rows.find((row) => row.path === verdict.first_path && row.frame === verdict.first_frame) ?? rows[0];
}
