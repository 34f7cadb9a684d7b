// From dropped files to eyes. A folder goes in one request, so that its XML can order it.
// An eye is {verdict, rows, model, mine}, and `mine` is the reader's label, as it is on a row.

import * as api from "./api.js";

const MOST_FILES = 400; // whose pictures fit in one answer
const LOOSE_FILES = 16;

export class Intake {
  eyes = new Map();
  #waiting = [];
  #drops = 0;
  #stop = new AbortController();

  constructor(connection, onChange) {
    Object.assign(this, { connection, onChange });
  }

  get waiting() {
    return this.#waiting.reduce((sum, { files }) => sum + files.length, 0);
  }

  clear() {
    this.#stop.abort();
    this.#stop = new AbortController();
    this.#waiting = [];
    this.eyes.clear();
  }

  async take(files) {
    const [waiting, { signal }, drop] = [this.#waiting, this.#stop, ++this.#drops];
    const idle = !waiting.length;
    waiting.push(...requests(files, this.connection.model.max_upload_bytes).map((files) => ({ files, drop })));
    this.onChange();
    while (idle && waiting.length && !signal.aborted) {
      const { files, drop } = waiting[0];
      const model = await this.connection.ready();
      try {
        await this.#judge(files, drop, model, signal);
      } catch (error) {
        // If the server is at fault, `ready` has asked the reader, and the files go again.
        const trouble = !error.status || error.status === 401;
        if (trouble && (waiting[0].tries = (waiting[0].tries ?? 0) + 1) < 3) continue;
        if (!signal.aborted) for (const { name } of files) this.#fail(name, error.message, drop, model);
      }
      waiting.shift();
      this.onChange();
    }
  }

  async #judge(files, drop, model, signal) {
    const [{ file }] = files;
    if (!file) throw new api.Refusal("The browser could not open it.", 400);
    if (file.size > model.max_upload_bytes) {
      throw new api.Refusal(`It is over the server's limit of ${model.max_upload_bytes / 1e6} MB.`, 413);
    }
    const found = await api.predict(files, model.fingerprint, signal);
    // Pictures that came without a folder need not be of one eye.
    const caseOf = (row) => [drop, model.fingerprint, row.case, row.series === "." ? row.path : ""].join();
    const groups = Map.groupBy(found, caseOf);
    for (const [key, rows] of groups) groups.set(key, joined(this.eyes.get(key)?.rows ?? [], rows));
    const keyed = [...groups].flatMap(([key, rows]) => rows.map((row) => ({ ...row, case: key })));
    for (const verdict of await api.eyes(keyed, model.fingerprint, signal)) {
      const eye = this.eyes.get(verdict.case) ?? {};
      this.eyes.set(verdict.case, Object.assign(eye, { verdict, rows: groups.get(verdict.case), model }));
    }
  }

  #fail(path, reason, drop, model) {
    const row = { path, frame: 0, slice: 0, label: null, decision: "error", reason };
    this.eyes.set([drop, path].join(), { verdict: { ...row, first_path: path, first_frame: 0 }, rows: [row], model });
  }
}

// A series that took several requests is numbered through.
function joined(earlier, rows) {
  const before = (row) => earlier.filter((other) => other.series === row.series).length;
  return [...earlier, ...rows.map((row) => ({ ...row, slice: row.slice + before(row) }))];
}

function requests(files, mostBytes) {
  const all = [];
  const inOrder = new Intl.Collator("en", { numeric: true }).compare;
  for (const [folder, own] of Map.groupBy(files, ({ name }) => name.replace(/[^/]*$/, ""))) {
    const most = folder || own.some(({ name }) => /\.xml$/i.test(name)) ? MOST_FILES : LOOSE_FILES;
    let bytes = Infinity;
    for (const entry of own.toSorted((one, other) => inOrder(one.name, other.name))) {
      const size = entry.file ? entry.file.size + 1000 : Infinity;
      if (bytes + size > mostBytes || all.at(-1).length >= most) {
        all.push([]);
        bytes = 0;
      }
      all.at(-1).push(entry);
      bytes += size;
    }
  }
  return all;
}
