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

export async function predict(file, signal) {
  const body = new FormData();
  body.append("file", file, "scan"); // the page knows the name, and a browser would escape it
  return (await call("predict?pictures=true", { method: "POST", body, signal })).json();
}

export async function volume(rows, signal) {
  return (await (await postRows("volumes", rows, signal)).json())[0];
}

export async function csv(rows, by) {
  return (await postRows(`csv?by=${by}`, rows)).blob();
}

function postRows(path, rows, signal) {
  const body = JSON.stringify(rows.map(({ picture, overlay, ...row }) => row));
  return call(path, { method: "POST", body, signal, headers: { "Content-Type": "application/json" } });
}

async function call(path, options = {}) {
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  for (;;) {
    const response = await fetch(path, { ...options, headers }).catch(() => {
      throw new Refusal("The server did not answer. Check that it is running.");
    });
    if (response.ok) return response;
    const seconds = Number(response.headers.get("Retry-After"));
    if (response.status !== 503 || !seconds) {
      const { detail, rows } = await response.json().catch(() => ({}));
      throw new Refusal(detail ?? `The server answered ${response.status}.`, response.status, rows);
    }
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
  }
}
