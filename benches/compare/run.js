// Prints every table of docs/performance.md: the comparison with OpenClaw, then memory and load.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

const ROOT = path.join(import.meta.dirname, "../..");
const REPLY = path.join(ROOT, "benches/data/reply-100kb.md");
const BYTES = fs.statSync(REPLY).size;
const VERSIONS = ["2026.2.3", "2026.9.6"];
// A shared machine can run at half speed for a minute, so each figure is the best of these.
const ROUNDS = 3;

/**
 * @param {string} program
 * @param {string[]} args
 */
function output(program, ...args) {
  return execFileSync(program, args, {
    cwd: ROOT,
    encoding: "utf8",
    stdio: ["ignore", "pipe", "inherit"],
    timeout: 30 * 60_000,
  });
}

/** @param {string[]} args */
const bench = (...args) => output("cargo", "bench", "--quiet", "--all-features", ...args);

/** Builds everything first, so that no build runs between two figures. Gives the program's path. */
function build() {
  const messages = bench("--no-run", "--bench=*", "--message-format=json-render-diagnostics");
  const artifacts = messages.trim().split("\n").map((line) => JSON.parse(line));
  return String(artifacts.find(({ target }) => target?.kind.includes("bin")).executable);
}

/** @typedef {[name: string, rate: number]} Rate */

/** @returns {Rate[]} Runs a second of each criterion benchmark. */
function ourRates() {
  const brief = ["--warm-up-time=0.2", "--measurement-time=1", "--nresamples=2000"];
  const report = bench("--bench=chunk", "--bench=stack", "--", "--output-format=bencher", ...brief);
  const lines = report.matchAll(/^test (.+) \.\.\. bench: +([\d,]+) ns\/iter/gm);
  return [...lines].map(([, name, ns]) => [name, 1e9 / Number(ns.replaceAll(",", ""))]);
}

/**
 * @param {string} version
 * @returns {Rate[]}
 */
function openClawRates(version) {
  const script = path.join(import.meta.dirname, "openclaw.js");
  const figures = JSON.parse(output(process.execPath, script, version, REPLY));
  return Object.entries(figures).map(([work, rate]) => [`openclaw/${work}`, rate]);
}

/**
 * Bytes a second of a whole `chunk` process on 15 MB: the median wall time of nine runs.
 * @param {string} program
 * @param {string[]} options
 */
function processRate(program, ...options) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "chunk-"));
  const file = path.join(folder, "reply.md");
  fs.writeFileSync(file, fs.readFileSync(REPLY, "utf8").repeat(150));
  const time = () => {
    const start = performance.now();
    execFileSync(program, ["chunk", "--json", ...options, file], { stdio: "ignore" });
    return (performance.now() - start) / 1000;
  };
  const median = Array.from({ length: 9 }, time).sort((a, b) => a - b)[4];
  fs.rmSync(folder, { recursive: true });
  return (150 * BYTES) / median;
}

/**
 * @param {string[]} head
 * @param {string[][]} rows
 */
function printTable(head, rows) {
  const lines = [head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`);
  console.log(`${lines.join("\n")}\n`);
}

/** @param {number} rate */
const megabytes = (rate) => `${(rate / 1e6).toFixed(0)} MB/s`;
/** @param {number} rate */
const millions = (rate) => `${(rate / 1e6).toPrecision(3)} million/s`;

const program = build();
/** @type {Map<string, number>} */
const rates = new Map();
for (let round = 0; round < ROUNDS; round++) {
  /** @type {Rate[]} */
  const measured = [
    ["process/streamed", processRate(program, "--min=800", "--limit=1200", "--token-size=4")],
    ["process/whole", processRate(program, "--limit=4096")],
    ...VERSIONS.flatMap(openClawRates),
    ...ourRates(),
  ];
  for (const [name, rate] of measured) rates.set(name, Math.max(rate, rates.get(name) ?? 0));
}
const ours = (/** @type {string} */ name) => rates.get(name) ?? NaN;
const theirs = (/** @type {string} */ work) => rates.get(`openclaw/${work}`) ?? NaN;
const cutting = (/** @type {string} */ name) => BYTES * ours(`reply/${name}`);

/** @type {[string, number, string, (rate: number) => string][]} */
const contests = [
  ["Streamed cutting", cutting("streamed/markdown"), "streamed", megabytes],
  ["Whole text", cutting("whole/markdown"), "whole", megabytes],
  ["Streamed, as a process", ours("process/streamed"), "streamed", megabytes],
  ["Whole, as a process", ours("process/whole"), "whole", megabytes],
  ["Dedupe", ours("dedupe/new key in a full table"), "dedupe", millions],
  ["Parsing, no directive", ours("directives/none"), "none", millions],
  ["Parsing, one directive", ours("directives/one"), "one", millions],
];
printTable(
  ["Work", "tower-reply", "OpenClaw", "Ratio"],
  contests.map(([work, rate, rival, show]) => {
    return [work, show(rate), show(theirs(rival)), `${(rate / theirs(rival)).toFixed(1)}×`];
  }),
);

const namesUnder = (/** @type {string} */ group) =>
  [...rates.keys()].filter((name) => name.startsWith(group)).map((name) => name.slice(group.length));
printTable(
  ["Cutting", "Speed"],
  namesUnder("reply/").map((name) => [name, megabytes(cutting(name))]),
);
printTable(
  ["Ten times the text", "Cost"],
  [...new Set(namesUnder("growth/").map(path.posix.dirname))].map((name) => {
    const cost = ours(`growth/${name}/100000`) / ours(`growth/${name}/1000000`);
    return [name, `${cost.toFixed(1)}×`];
  }),
);
printTable(
  ["Stack", "A message"],
  namesUnder("stack/").map((name) => [name, `${(1e6 / ours(`stack/${name}`)).toFixed(1)} µs`]),
);

console.log(bench("--bench=memory"));
console.log(bench("--bench=load"));
