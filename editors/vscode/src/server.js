// Starts and stops `sarekc lsp`, and says what to do if it cannot start.

const { execFile } = require("node:child_process");
const path = require("node:path");
const vscode = require("vscode");
const { ExecuteCommandRequest, LanguageClient } = require("vscode-languageclient/node");

const SAREK_DOCUMENTS = [
  { scheme: "file", language: "sarek" },
  { scheme: "untitled", language: "sarek" },
];
const DOCUMENTS = [...SAREK_DOCUMENTS, { scheme: "file", pattern: "**/*.ml" }];
const INSTALL = "pip install '.[lsp]'";

class Server {
  /** A promise of the client, or of undefined if it could not start. It never rejects. */
  #client;
  #log = vscode.window.createOutputChannel("Sarek", { log: true });
  #listener;

  constructor(listener) {
    this.#listener = listener;
  }

  /** Tries only once, so that a missing program is not reported again at every key. */
  start() {
    // A workspace chooses `sarek.path`, and even the user's own relative path would run a program from it.
    // Declaring the setting restricted would add nothing, and its value would then arrive only after the trust.
    if (vscode.workspace.isTrusted) this.#client ??= this.#connect();
    return this.#client;
  }

  restart() {
    const stopped = this.stop();
    if (vscode.workspace.isTrusted) this.#client = stopped.then(() => this.#connect());
    return this.#client;
  }

  async stop() {
    const client = await this.#client;
    await client?.dispose().catch((error) => this.#log.warn(error.message));
  }

  /** A command is a reason to try again, since the user may have installed sarekc since the last attempt. */
  async targets() {
    const client = (await this.#client) ?? (await this.restart());
    return client?.initializeResult?.capabilities.experimental.sarekTargets;
  }

  async generate(source, target, which) {
    const client = await this.start();
    if (!client?.isRunning()) throw new Error("the language server is not running");
    const request = { command: "sarekc.showTarget", arguments: [source, target, which] };
    return client.sendRequest(ExecuteCommandRequest.type, request);
  }

  async #connect() {
    const cwd = vscode.workspace.workspaceFolders?.[0].uri.fsPath;
    const setting = vscode.workspace.getConfiguration("sarek").get("path") || "sarekc";
    const command = cwd && path.basename(setting) !== setting ? path.resolve(cwd, setting) : setting;
    const obstacle = await obstacleTo(command, cwd);
    if (obstacle) {
      this.#complain(obstacle);
      return undefined;
    }
    const client = new LanguageClient("sarek", "Sarek", { command, args: ["lsp"], options: { cwd } }, this.#options());
    // VS Code uses one formatter for a file, so one that does nothing for OCaml would get in the way of the real one.
    const formatting = client.getFeature("textDocument/formatting");
    const initialize = formatting.initialize.bind(formatting);
    formatting.initialize = (capabilities) => initialize(capabilities, SAREK_DOCUMENTS);
    try {
      await client.start();
    } catch {
      return undefined; // The client has shown the error.
    }
    this.#listener.onStart();
    return client;
  }

  #options() {
    return {
      documentSelector: DOCUMENTS,
      outputChannel: this.#log,
      initializationOptions: () => vscode.workspace.getConfiguration().get("sarek"),
      synchronize: { configurationSection: "sarek" },
      middleware: {
        // The server's code actions would open a temporary file, which does not follow the source.
        executeCommand: (name, request, next) =>
          name === "sarekc.openTarget" ? this.#listener.showTarget(...request) : next(name, request),
      },
    };
  }

  async #complain(message) {
    this.#log.error(message);
    const choice = await vscode.window.showErrorMessage(message, "Set the Path", "Try Again");
    if (choice === "Set the Path") await vscode.commands.executeCommand("workbench.action.openSettings", "sarek.path");
    if (choice === "Try Again") await this.restart();
  }
}

/**
 * Runs the server on an empty input, and gives the reason if it cannot run. The language client itself would start a
 * broken server five times, and then say only that the connection was closed.
 */
function obstacleTo(command, cwd) {
  return new Promise((resolve) => {
    const child = execFile(command, ["lsp"], { cwd, timeout: 60_000 }, (error, _, errors) => {
      // The protocol asks for status 1 from a server that ends without being shut down.
      if (!error || (error.code === 1 && !errors.includes("Traceback"))) {
        resolve(undefined);
      } else if (error.code === "ENOENT") {
        resolve(`Sarek: "${command}" was not found. Run ${INSTALL} in a checkout of sarekc, or set sarek.path.`);
      } else {
        resolve(`Sarek: "${command} lsp" cannot start: ${errors.trim() || error.message}`);
      }
    });
    child.stdin.end();
  });
}

module.exports = { Server };
