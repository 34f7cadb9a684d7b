// Calls to the server. The token lives in this module alone, never in storage or a URL.

let token = null;

export class Refusal extends Error {
  constructor(message, status = 0, rows = null) {
    super(message);
    Object.assign(this, { status, rows });
  }
}

export function useToken(text) {
  token = text;
}

export async function model() {
  return (await call("model")).json();
}

// The rows of some files, which are {name, file}. A browser would mangle the quotes in a name.
export async function predict(files, fingerprint, signal) {
  const body = new FormData();
  const sent = (name) => name.replace(/[~"\\\r\n]/g, (letter) => `~${letter.charCodeAt(0).toString(16).padStart(2, "0")}`);
  for (const { name, file } of files) body.append("file", file, sent(name));
  const options = { method: "POST", body, signal, fingerprint };
  const rows = await call("predict?pictures=true&cases=true", options).then(
    (response) => response.json(),
    (error) => error.rows ?? Promise.reject(error),
  );
  const own = (name) => name?.replace(/~(7e|22|5c|0d|0a)/g, (_, code) => String.fromCharCode(parseInt(code, 16)));
  return rows.map((row) => ({ ...row, path: own(row.path), series: own(row.series) ?? null }));
}

export async function eyes(rows, fingerprint, signal) {
  const body = JSON.stringify(rows.map(({ picture, overlay, mine, ...row }) => row));
  const headers = { "Content-Type": "application/json" };
  return (await call("eyes", { method: "POST", body, signal, headers, fingerprint })).json();
}

// A refusal of status 0 means that no server, or not that model, answered.
async function call(path, { fingerprint, ...options } = {}) {
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  for (;;) {
    const response = await fetch(path, { ...options, headers }).catch(() => {
      throw new Refusal("The server did not answer.");
    });
    const answered = response.headers.get("Octkeras-Model");
    if (answered && answered !== fingerprint) throw new Refusal("Another model answered.");
    if (response.ok) return response;
    const seconds = Number(response.headers.get("Retry-After"));
    if (response.status !== 503 || !seconds) {
      const { detail, rows } = await response.json().catch(() => ({}));
      throw new Refusal(detail ?? `The server answered ${response.status}.`, response.status, rows);
    }
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
  }
}
