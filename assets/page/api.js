// Requests to the program, and the token that they carry.

const PATIENCE_MS = 130000;

/** A header takes only these letters, and so does a token. */
const asHeader = (token) => token.replace(/[^!-~]/g, "?");

/**
 * What `token=` in an address may mean. It may be percent-encoded, or pasted as it is: then `&`
 * and `#` may be part of it, and the browser has escaped a few letters.
 */
function tokensIn(address) {
  const rest = address.match(/[?&]token=(.+)/)?.[1];
  if (!rest) return [];
  const unescape = (text, escapes) =>
    text.replace(escapes, (escape) => String.fromCharCode(parseInt(escape.slice(1), 16)));
  const meanings = [rest, rest.split(/[&#]/)[0]].flatMap((text) => [
    unescape(text, /%[0-9a-f]{2}/gi),
    unescape(text, /%(22|27|3C|3E|60)/g),
    text,
  ]);
  return [...new Set(meanings.map(asHeader))];
}

// The token is kept for this tab, and taken out of the address bar and the history.
const untried = tokensIn(location.href);
if (untried.length) {
  sessionStorage.token = untried.shift();
  history.replaceState(null, "", location.pathname + (location.hash.startsWith("#/") ? location.hash : ""));
}

export const hasToken = () => Boolean(sessionStorage.token);

export function setToken(token) {
  sessionStorage.token = asHeader(token.trim());
}

/** `path` with those of `parameters` that are set. */
export function query(path, parameters) {
  const set = Object.entries(parameters).filter(([, value]) => value !== undefined && value !== null && value !== "");
  return set.length ? `${path}?${new URLSearchParams(set)}` : path;
}

/** For an element that fetches by itself, and so can send no header. */
export const withToken = (address) => (hasToken() ? `${address}&token=${encodeURIComponent(sessionStorage.token)}` : address);

export async function request(path, timeoutMs, options = {}) {
  const headers = { ...options.headers, ...(hasToken() && { Authorization: `Bearer ${sessionStorage.token}` }) };
  const stopper = new AbortController();
  const timer = setTimeout(() => stopper.abort(), timeoutMs);
  options.signal?.addEventListener("abort", () => stopper.abort());
  const response = await fetch(path, { ...options, headers, signal: stopper.signal }).finally(() => clearTimeout(timer));
  if (response.ok) untried.length = 0;
  if (response.status !== 401 || !untried.length) return response;
  sessionStorage.token = untried.shift();
  return request(path, timeoutMs, options);
}

/**
 * Like `request`, but a refusal is thrown, with the program's reason as its message, its `status`,
 * and whether it `mayPass` with time.
 */
export async function ask(path, options) {
  const response = await request(path, PATIENCE_MS, options).catch(() => {
    throw Object.assign(new Error("The program does not answer."), { mayPass: true });
  });
  if (response.ok) return response;
  const { status, headers } = response;
  const why = (await response.text()).trim().replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1));
  throw Object.assign(new Error(why), { status, mayPass: headers.has("Retry-After") || status > 501 });
}
