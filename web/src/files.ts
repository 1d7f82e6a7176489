// Reading a model and the files beside it, from a server, from memory or, in Node, from the disk.
import { demand, describe, FerruleError, reasonOf } from "./errors.js";
import { leadsOut } from "./links.js";
import { IS_NODE, importFromNode } from "./node.js";

/** A URL or a file's content. In Node, a string that is not a URL is a path. */
export type Source = string | URL | ArrayBufferLike | ArrayBufferView | Blob;

/** @internal */
export interface Reading {
  request?: RequestInit;
  signal?: AbortSignal;
  /** `total` is 0 where it is not known. */
  onBytes?(done: number, total: number): void;
}

/** @internal */
export class MissingFile extends FerruleError {}
/** @internal HTTP 403, which object stores also return for a missing file. */
export class ForbiddenFile extends MissingFile {}

/** @internal The source's URL; null if it is the content itself. */
export async function urlOf(source: Source): Promise<URL | null> {
  if (typeof source !== "string") return source instanceof URL ? source : null;
  // Messages show a path in full, so a URL of any scheme must never be taken for a path.
  if (IS_NODE && !/^\s*((https?|file|data|blob):|[a-z][a-z\d+.-]+:\/\/)/i.test(source)) {
    return (await importFromNode("url")).pathToFileURL(source);
  }
  try {
    return new URL(source, globalThis.document?.baseURI ?? globalThis.location?.href);
  } catch {
    throw new FerruleError(
      "invalid_argument",
      "a file's address is not a valid URL. Check its scheme, host and port"
    );
  }
}

/**
 * @internal A URL as messages show it: only the host and the file's name. The user name, the
 * folders, the query, or a last segment that is not a file's name may hold a secret.
 */
export function nameOf(url: URL): string {
  if (/^(data|blob):/.test(url.href)) return "the file";
  if (url.protocol === "file:") return url.href.replace(/[?#].*/, "");
  const file = /\/[\w.%+-]+\.\w{1,12}$/.exec(url.pathname)?.[0] ?? "";
  const hidden = url.pathname === (file || "/") ? "" : "/...";
  return `${url.protocol}//${url.host}${hidden}${file}`;
}

/** @internal The file of this name beside a model; null if the model's URL has no folder. */
export async function beside(model: URL, name: string): Promise<URL | null> {
  const parts = name.split("/");
  const place = () => new URL(parts.map(encodeURIComponent).join("/"), model);
  const isOnDisk = IS_NODE && model.protocol === "file:";
  if (parts[0] === "" || parts.includes("..") || (isOnDisk && (await leadsOut(place(), model)))) {
    throw new FerruleError(
      "invalid_model",
      `${nameOf(model)} names the file "${name}", which lies outside its folder. Keep the file ` +
        "beside the model"
    );
  }
  return /^(data|blob):/.test(model.href) ? null : place();
}

async function readFromDisk(url: URL, { signal }: Reading): Promise<Uint8Array[]> {
  const file = await (await importFromNode("fs/promises")).open(url);
  const pieces: Uint8Array[] = [];
  for await (const piece of file.createReadStream({ highWaterMark: 1 << 22 })) {
    signal?.throwIfAborted();
    pieces.push(piece);
  }
  return pieces;
}

async function download(url: URL, { request, signal, onBytes }: Reading): Promise<Uint8Array[]> {
  try {
    new Request(url, { ...request, signal: null });
  } catch {
    // The error from `fetch` would quote the whole URL, or a header with its token.
    const cause =
      url.username || url.password
        ? "its address holds a user name or a password. Send those in request.headers"
        : "the request option is not valid. Check its headers for line breaks";
    throw new FerruleError("file", `cannot fetch ${nameOf(url)}: ${cause}`);
  }
  const response = await fetch(url, { ...request, signal });
  const { headers, status } = response;
  // Servers of single-page applications return their HTML page for a missing file.
  const isPage = /^text\/html/.test(headers.get("content-type") ?? "");
  const reader = response.body?.getReader();
  const pieces: Uint8Array[] = [];
  const refuse = async (reason: string, Failure: typeof FerruleError): Promise<never> => {
    await reader?.cancel();
    throw new Failure("file", `cannot fetch ${nameOf(url)}: ${reason}`);
  };
  if (!response.ok) {
    const Failure = status === 404 ? MissingFile : status === 403 ? ForbiddenFile : FerruleError;
    await refuse(`the server answered ${status}`, Failure);
  }
  let total = headers.has("content-encoding") ? 0 : Number(headers.get("content-length"));
  for (let done = 0; reader; ) {
    const { value } = await reader.read();
    if (!value) break;
    if (isPage && done === 0 && /^\s*<(!doctype|html)/i.test(new TextDecoder().decode(value))) {
      await refuse("the server answered with a page, not the file. Check the address", MissingFile);
    }
    pieces.push(value);
    done += value.length;
    // Another origin's Content-Encoding is hidden, so `total` may be the compressed length.
    if (done > total) total = 0;
    onBytes?.(done, total);
  }
  return pieces;
}

/** Unlike `instanceof`, this also recognises a Blob from another frame. */
function isBlob(content: unknown): content is Blob {
  return /^\[object (Blob|File)]$/.test(Object.prototype.toString.call(content));
}

/** @internal A source's content, in pieces. Throws MissingFile if there is no such file. */
export async function read(source: Source, reading: Reading = {}): Promise<Uint8Array[]> {
  if (ArrayBuffer.isView(source)) {
    return [new Uint8Array(source.buffer, source.byteOffset, source.byteLength)];
  }
  const url = await urlOf(source);
  try {
    if (IS_NODE && url?.protocol === "file:") return await readFromDisk(url, reading);
    if (url) return await download(url, reading);
    const content = source as Blob | ArrayBufferLike;
    demand(
      isBlob(content) || typeof content?.byteLength === "number",
      "a file must be given as a URL, a Blob, an ArrayBuffer or a typed array, not " +
        describe(source)
    );
    return [new Uint8Array(isBlob(content) ? await content.arrayBuffer() : content)];
  } catch (error) {
    if (error instanceof FerruleError || reading.signal?.aborted) throw error;
    const code = (error as { code?: unknown }).code;
    const name = url ? nameOf(url) : "the file";
    if (code === "ENOENT") {
      throw new MissingFile("file", `cannot read ${name}: there is no such file`);
    }
    let advice = code === "EISDIR" ? ". Name the model's file, such as its model.json" : "";
    if (url?.protocol.startsWith("http")) advice = ". Check the address, the network and CORS";
    throw new FerruleError(
      error instanceof RangeError ? "limit" : "file",
      `cannot read ${name} (${reasonOf(error)})${advice}`
    );
  }
}
