// Connects the language server and the views of generated code to VS Code's commands and events.

const vscode = require("vscode");
const { GeneratedCode } = require("./generated-code");
const { Server } = require("./server");

let server;

function activate(context) {
  const generated = new GeneratedCode((...request) => server.generate(...request));
  server = new Server({ showTarget: (...request) => generated.show(...request), onStart: () => generated.refresh() });
  const files = vscode.workspace.createFileSystemWatcher("**/*.{sarek,ml}");
  const notice = (document) => {
    if (hasSarek(document)) {
      server.start();
      generated.refresh();
    }
  };
  const noticeAll = () => vscode.workspace.textDocuments.forEach(notice);

  context.subscriptions.push(
    generated,
    files,
    files.onDidChange(() => generated.refresh()),
    files.onDidCreate(() => generated.refresh()),
    files.onDidDelete(() => generated.refresh()),
    vscode.commands.registerCommand("sarek.showTarget", (target) => showTarget(generated, target)),
    vscode.commands.registerCommand("sarek.restartServer", () => server.restart()),
    vscode.workspace.onDidOpenTextDocument(notice),
    vscode.workspace.onDidChangeTextDocument((change) => notice(change.document)),
    vscode.workspace.onDidGrantWorkspaceTrust(noticeAll),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("sarek.path")) server.restart();
      else if (change.affectsConfiguration("sarek")) generated.refresh();
    }),
  );
  noticeAll();
}

function deactivate() {
  return server.stop();
}

/** An OCaml project that has no kernels never starts the server, and so is never told that sarekc is missing. */
function hasSarek(document) {
  if (!["file", "untitled"].includes(document.uri.scheme)) return false;
  if (document.languageId === "sarek") return true;
  return document.fileName.endsWith(".ml") && /%\s*(kernel|pipeline)|@sarek\./.test(document.getText());
}

/** A key binding may give the target as its argument. The button in the title bar gives a URI. */
async function showTarget(generated, given) {
  const editor = vscode.window.activeTextEditor;
  const targets = editor && (await server.targets());
  if (!targets) return;
  const placeHolder = "The target to show this kernel on";
  const target = typeof given === "string" ? given : await vscode.window.showQuickPick(targets, { placeHolder });
  const { line, character } = editor.selection.active;
  if (target) await generated.show(editor.document.uri.toString(), target, { line, character });
}

module.exports = { activate, deactivate };
