// Speaks to the server.

export const LOST =
  "The server is not answering, so nothing can be saved. If it has stopped, run handful label again and open the new address. Labels that were saved are safe.";
const PATIENCE = 6000;

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function request(path, options) {
  let response, text;
  try {
    response = await fetch(`api/${path}`, options);
    text = await response.text();
  } catch {
    throw new Refusal(LOST, 0);
  }
  if (response.ok) return JSON.parse(text);
  const explained = response.headers.get("content-type") === "application/json";
  throw new Refusal(explained ? JSON.parse(text).error : text, response.status);
}

/** Calls a method of the server's `Workspace`. */
export function call(name, values = {}) {
  const headers = { "content-type": "application/json" };
  return request(name, { method: "POST", headers, body: JSON.stringify(values), priority: "high" });
}

/** Calls `onState` with each new state, and with null while the server is lost. */
export async function follow(onState) {
  for (let known = 0; ; ) {
    const state = await request(`state/${known}`, { signal: AbortSignal.timeout(PATIENCE) }).catch(() => null);
    if (state?.version !== known) onState(state);
    known = state?.version ?? 0;
    await new Promise((resolve) => setTimeout(resolve, state ? 30 : 1000));
  }
}

export const imageAddress = (id, size = "small") => `images/${size}/${id}`;
