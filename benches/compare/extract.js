// Lifts a few pure functions out of an unpacked npm package, with the unmodified declarations that
// they reach, so that none of its start-up or network code is ever loaded.
import fs from "node:fs";
import path from "node:path";
import { parse } from "acorn";
import { analyze } from "eslint-scope";

/** @typedef {import("acorn").Program["body"][number]} Statement */

/** @param {import("acorn").Identifier | import("acorn").Literal} node */
const nameOf = (node) => (node.type === "Identifier" ? node.name : String(node.value));

/** One file of the package, and the part of it that is wanted. */
class Module {
  /** @type {Map<string, Statement>} */ declarations = new Map();
  /** @type {Map<Statement, Set<string>>} */ uses = new Map();
  /** @type {Map<string, { from: string, name: string }>} */ imports = new Map();
  /** @type {Map<string, string>} */ exports = new Map();
  /** @type {Set<Statement>} */ kept = new Set();
  /** @type {Map<string, string>} */ keptImports = new Map();
  /** @type {Set<string>} */ wanted = new Set();

  /**
   * @param {string} file
   * @param {(file: string) => Module} load
   */
  constructor(file, load) {
    this.file = file;
    this.load = load;
    this.flatName = `./${path.basename(file).replace(/\.m?js$/, "")}.mjs`;
    this.source = fs.readFileSync(file, "utf8");
    const tree = parse(this.source, { ecmaVersion: "latest", sourceType: "module", ranges: true });
    this.readScope(tree);
    for (const node of tree.body) {
      if (node.type === "ExportNamedDeclaration") {
        for (const { exported, local } of node.specifiers) {
          this.exports.set(nameOf(exported), nameOf(local));
        }
      } else if (node.type === "ImportDeclaration") {
        for (const specifier of node.specifiers) {
          const name = "imported" in specifier ? nameOf(specifier.imported) : "default";
          this.imports.set(specifier.local.name, { from: String(node.source.value), name });
        }
      }
    }
  }

  /** @param {import("acorn").Program} tree */
  readScope(tree) {
    /** @param {import("estree").BaseNode} node */
    const statementOf = ({ range: [start] = [0, 0] }) =>
      /** @type {Statement} */ (tree.body.find(({ end }) => end > start));
    const program = /** @type {import("estree").Program} */ (/** @type {unknown} */ (tree));
    const { scopes } = analyze(program, { ecmaVersion: 2025, sourceType: "module" });
    const variables = scopes.find(({ type }) => type === "module")?.variables ?? [];
    for (const { name, defs, references } of variables) {
      if (defs[0].type !== "ImportBinding") this.declarations.set(name, statementOf(defs[0].name));
      for (const statement of references.map(({ identifier }) => statementOf(identifier))) {
        this.uses.set(statement, (this.uses.get(statement) ?? new Set()).add(name));
      }
    }
  }

  /** @param {string} local */
  keep(local) {
    const statement = this.declarations.get(local);
    const source = this.imports.get(local);
    if (statement && !this.kept.has(statement)) {
      this.kept.add(statement);
      this.uses.get(statement)?.forEach((name) => this.keep(name));
    } else if (source && !this.keptImports.has(local)) {
      // Set before following it, since imports may form a cycle.
      this.keptImports.set(local, `import { ${source.name} as ${local} } from "${source.from}";`);
      if (source.from.startsWith(".")) {
        const target = this.load(path.join(path.dirname(this.file), source.from));
        const name = target.exports.get(source.name) ?? source.name;
        this.keptImports.set(local, `import ${target.expose(name, local)}`);
      }
    }
  }

  /**
   * Gives the rest of an `import` or `export` of `name`.
   * @param {string} name
   * @param {string} alias
   */
  expose(name, alias) {
    this.wanted.add(name);
    this.keep(name);
    return `{ ${name} as ${alias} } from "${this.flatName}";`;
  }

  toString() {
    const kept = [...this.kept].sort((a, b) => a.start - b.start);
    const body = kept.map(({ start, end }) => this.source.slice(start, end));
    return [...this.keptImports.values(), ...body, `export { ${[...this.wanted]} };`].join("\n");
  }
}

/**
 * Writes `index.mjs`, which exports each key of `roots`, and the files that it needs.
 * @param {string} from
 * @param {Record<string, string[]>} roots A file, and the name in it if that is not the key.
 * @param {string} to
 */
export function extract(from, roots, to) {
  /** @type {Map<string, Module>} */
  const modules = new Map();
  /** @type {(file: string) => Module} */
  const load = (file) => {
    const module = modules.get(file) ?? new Module(file, load);
    modules.set(file, module);
    return module;
  };
  const index = Object.entries(roots).map(
    ([alias, [file, name = alias]]) => `export ${load(path.join(from, file)).expose(name, alias)}`,
  );
  for (const module of modules.values()) {
    fs.writeFileSync(path.join(to, module.flatName), module.toString());
  }
  fs.writeFileSync(path.join(to, "index.mjs"), index.join("\n"));
}
