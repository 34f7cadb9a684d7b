// Which model the server has, and what to do when it stops, asks for a token, or has another.

import * as api from "./api.js";
import { $ } from "./elements.js";

const CHECK_MS = 5000;

export class Connection {
  model = null;
  #checking = null;

  constructor(onModel) {
    this.onModel = onModel;
    setInterval(() => document.hidden || this.ready(), CHECK_MS);
  }

  // Resolves once the server answers with a model that the reader has accepted.
  ready() {
    return (this.#checking ??= this.#check().finally(() => (this.#checking = null)));
  }

  async #check() {
    const kept = this.model ? " Your results and labels are kept." : "";
    for (let asked = false; ; ) {
      const found = await api.model().catch((error) => error);
      if (found.status === 401) {
        const first = this.model ? "The server now has another token." : "This server needs its token.";
        api.useToken(await ask(asked ? "That token was not accepted." : first + kept, "Unlock", true));
        asked = true;
      } else if (found instanceof Error) {
        await ask(`The server does not answer. Check that it is running.${kept}`, "Try again");
      } else {
        if (found.fingerprint !== this.model?.fingerprint) await this.#accept(found);
        $("trouble").hidden = true;
        return this.model;
      }
    }
  }

  async #accept(found) {
    if (this.model) {
      const text = `The server now has another model: ${nameOf(found)}. Earlier results are kept, and marked.`;
      await ask(text, "Go on with this model");
    }
    this.model = found;
    this.onModel(found);
  }
}

export function nameOf({ metadata, fingerprint }) {
  return `${metadata.architecture} ${fingerprint.slice(0, 6)}`;
}

function ask(text, action, needsToken = false) {
  $("trouble").hidden = false;
  $("trouble-text").textContent = text;
  $("go-on").textContent = action;
  $("token").hidden = $("token-label").hidden = !needsToken;
  if (needsToken) $("token").focus();
  return new Promise((resolve) => {
    $("recover").onsubmit = (event) => {
      event.preventDefault();
      resolve($("token").value.trim());
      $("token").value = "";
    };
  });
}
