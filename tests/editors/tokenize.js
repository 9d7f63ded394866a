// Reads a JSON list of [scope name, text] pairs, and prints the tokens of each text as [text, scopes] pairs.
// It uses VS Code's own tokenizer, and the grammars that the manifest in the current folder declares.

const fs = require("node:fs");
const oniguruma = require("vscode-oniguruma");
const textmate = require("vscode-textmate");

const { grammars } = JSON.parse(fs.readFileSync("package.json", "utf8")).contributes;

async function main() {
  await oniguruma.loadWASM(fs.readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm")).buffer);
  const registry = new textmate.Registry({
    onigLib: Promise.resolve(oniguruma),
    getInjections: (host) => grammars.filter((each) => each.injectTo?.includes(host)).map((each) => each.scopeName),
    loadGrammar: async (scopeName) => {
      const path = grammars.find((each) => each.scopeName === scopeName)?.path;
      // Markdown's own grammar comes with VS Code. An empty one is enough to inject into.
      return path ? textmate.parseRawGrammar(fs.readFileSync(path, "utf8"), path) : { scopeName, patterns: [] };
    },
  });
  const results = [];
  for (const [scopeName, text] of JSON.parse(fs.readFileSync(0, "utf8"))) {
    const grammar = await registry.loadGrammar(scopeName);
    let state = textmate.INITIAL;
    results.push(
      text.split("\n").flatMap((line) => {
        const { tokens, ruleStack } = grammar.tokenizeLine(line, state);
        state = ruleStack;
        const pairs = tokens.map((token) => [line.slice(token.startIndex, token.endIndex), token.scopes.slice(1)]);
        return [...pairs, ["\n", []]];
      }),
    );
  }
  console.log(JSON.stringify(results));
}

main();
