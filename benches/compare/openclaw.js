// Measures one version of OpenClaw's own chunkers, dedupe cache and directive parser.
// usage: node openclaw.js VERSION FILE. It prints JSON.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { extract } from "./extract.js";

/** @type {Record<string, Record<string, string[]>>} */
const ROOTS = {
  "2026.2.3": {
    EmbeddedBlockChunker: ["extensionAPI.js"],
    createDedupeCache: ["extensionAPI.js"],
    parseDirectives: ["extensionAPI.js", "parseInlineDirectives"],
    chunkMarkdownText: ["deliver-DGhV6e0_.js"],
  },
  "2026.9.6": {
    EmbeddedBlockChunker: ["embedded-agent-block-chunker-G-Ecjp62.mjs"],
    createDedupeCache: ["dedupe-wpcRBJWZ.mjs"],
    parseDirectives: ["get-reply-DXzvDRjY.mjs", "parseInlineSessionDirectives"],
    chunkMarkdownText: ["chunk-D0NagiTt.mjs"],
  },
};

/** @param {string} version */
function fetchFunctions(version) {
  const cwd = path.join(import.meta.dirname, "node_modules/.cache", `openclaw-${version}`);
  const index = path.join(cwd, "index.mjs");
  if (!fs.existsSync(index)) {
    fs.mkdirSync(cwd, { recursive: true });
    const archive = execFileSync("npm", ["pack", "--silent", `openclaw@${version}`], { cwd });
    execFileSync("tar", ["xzf", archive.toString().trim(), "package/dist"], { cwd });
    extract(path.join(cwd, "package/dist"), ROOTS[version], cwd);
  }
  return import(pathToFileURL(index).href);
}

/**
 * Calls a second of CPU time: the median of five samples, after one to warm up.
 * @param {() => unknown} work
 */
function rate(work) {
  const sample = () => {
    const start = process.cpuUsage();
    for (let calls = 1; ; calls++) {
      work();
      const { user, system } = process.cpuUsage(start);
      if (user + system >= 200_000) return (calls * 1e6) / (user + system);
    }
  };
  sample();
  return Array.from({ length: 5 }, sample).sort((a, b) => a - b)[2];
}

/**
 * The same for work that is too quick to read the clock after each call.
 * @param {() => unknown} work
 */
function quickRate(work) {
  const thousand = () => {
    for (let call = 0; call < 1000; call++) work();
  };
  return 1000 * rate(thousand);
}

const [version, file] = process.argv.slice(2);
const peer = await fetchFunctions(version);
const text = fs.readFileSync(file, "utf8");
const deltas = text.match(/.{1,4}/gsu) ?? [];

function stream() {
  const options = { minChars: 800, maxChars: 1200, breakPreference: "paragraph" };
  const chunker = new peer.EmbeddedBlockChunker(options);
  const emit = () => {};
  for (const delta of deltas) {
    chunker.append(delta);
    chunker.drain({ force: false, emit });
  }
  chunker.drain({ force: true, emit });
}

const keys = Array.from({ length: 20_000 }, (_, id) => `telegram|||123456789||${id}|`);
const cache = peer.createDedupeCache({ ttlMs: 20 * 60_000, maxSize: 5000 });
let next = 0;

const bytes = Buffer.byteLength(text);
const figures = {
  streamed: bytes * rate(stream),
  whole: bytes * rate(() => peer.chunkMarkdownText(text, 4096)),
  dedupe: quickRate(() => cache.check(keys[next++ % keys.length])),
  none: quickRate(() => peer.parseDirectives("Could you check why the deploy failed last night?")),
  one: quickRate(() => peer.parseDirectives("/think high Could you check why the deploy failed?")),
};
console.log(JSON.stringify(figures));
