// Read-only documents that show what a kernel becomes on a target. A document's URI holds its whole request.

const vscode = require("vscode");

const SCHEME = "sarek-target";
const OUT_OF_DATE = "// Out of date: ";
const PAUSE_MILLISECONDS = 300;

class GeneratedCode {
  #changes = new vscode.EventEmitter();
  onDidChange = this.#changes.event;
  #registration = vscode.workspace.registerTextDocumentContentProvider(SCHEME, this);
  #generate;
  #timer;

  constructor(generate) {
    this.#generate = generate;
  }

  /** `which` is a name or a position. A position is used only once, because edits move the kernel away from it. */
  async show(source, target, which) {
    try {
      const { name, fileName, language } = await this.#generate(source, target, which);
      const query = JSON.stringify([source, target, name]);
      const document = await vscode.workspace.openTextDocument(
        vscode.Uri.from({ scheme: SCHEME, path: `/${fileName}`, query }),
      );
      // Every target looks enough like C++ for those whose language has no extension installed.
      const isKnown = (await vscode.languages.getLanguages()).includes(language);
      await vscode.languages.setTextDocumentLanguage(document, isKnown ? language : "cpp");
      const placing = { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true, preview: false };
      await vscode.window.showTextDocument(document, placing);
    } catch (error) {
      vscode.window.showErrorMessage(`Sarek: ${error.message}`);
    }
  }

  /** Refreshes every view once the typing pauses. Any file may be one that a view's source imports. */
  refresh() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => openViews().forEach(({ uri }) => this.#changes.fire(uri)), PAUSE_MILLISECONDS);
  }

  /** While the source has errors, a view keeps its last text, under a line that says so. */
  async provideTextDocumentContent(uri) {
    try {
      return (await this.#generate(...JSON.parse(uri.query))).text;
    } catch (error) {
      const shown = openViews().find((view) => view.uri.toString() === uri.toString())?.getText() ?? "";
      const code = shown.startsWith(OUT_OF_DATE) ? shown.slice(shown.indexOf("\n") + 1) : shown;
      return `${OUT_OF_DATE}${error.message.split("\n")[0]}\n${code}`;
    }
  }

  dispose() {
    clearTimeout(this.#timer);
    this.#registration.dispose();
    this.#changes.dispose();
  }
}

function openViews() {
  return vscode.workspace.textDocuments.filter((document) => document.uri.scheme === SCHEME);
}

module.exports = { GeneratedCode };
