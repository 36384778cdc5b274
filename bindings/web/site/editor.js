// CodeMirror, set up for WGSL.

import { StreamLanguage } from "@codemirror/language";
import { clike } from "@codemirror/legacy-modes/mode/clike";
import { lintGutter, setDiagnostics } from "@codemirror/lint";
import { EditorState, Prec } from "@codemirror/state";
import { oneDark } from "@codemirror/theme-one-dark";
import { keymap } from "@codemirror/view";
import { basicSetup, EditorView } from "codemirror";

/** @param {string} list */
const words = (list) => Object.fromEntries(list.split(" ").map((word) => [word, true]));

const wgsl = StreamLanguage.define(
  clike({
    name: "wgsl",
    keywords: words(
      "alias break case const const_assert continue continuing default diagnostic else enable fn for if let loop " +
        "override requires return struct switch var while",
    ),
    types: (/** @type {string} */ word) =>
      /^([fiu](16|32|64)|bool|array|atomic|ptr|vec[234][fhiu]?|mat\dx\d[fh]?)$/.test(word),
    atoms: words("true false storage workgroup private function read read_write"),
    number: /^(0x[\da-f]+|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)[fhiu]?/i,
  }),
);

export class Editor {
  #view;
  #extensions;

  /**
   * @param {HTMLElement} parent
   * @param {(text: string) => void} onChange
   * @param {() => void} onRun
   */
  constructor(parent, onChange, onRun) {
    const run = () => {
      onRun();
      return true;
    };
    this.#extensions = [
      basicSetup,
      wgsl,
      lintGutter(),
      matchMedia("(prefers-color-scheme: dark)").matches ? oneDark : [],
      Prec.highest(keymap.of([{ key: "Mod-Enter", run }])),
      EditorView.contentAttributes.of({ "aria-label": "Shader source" }),
      EditorView.updateListener.of(({ docChanged, state }) => docChanged && onChange(state.doc.toString())),
    ];
    this.#view = new EditorView({ parent });
  }

  /** @param {string} text */
  open(text) {
    this.#view.setState(EditorState.create({ doc: text, extensions: this.#extensions }));
  }

  /**
   * It can be undone.
   * @param {string} text
   */
  replace(text) {
    this.#view.dispatch({ changes: { from: 0, to: this.#view.state.doc.length, insert: text } });
  }

  /** @param {number} number */
  #line(number) {
    const { doc } = this.#view.state;
    return doc.line(Math.min(Math.max(number, 1), doc.lines));
  }

  /** @param {{ line: number, message: string }[]} faults */
  mark(faults) {
    const diagnostics = faults.map(({ line, message }) => {
      const { to, text } = this.#line(line);
      return { from: to - text.trimStart().length, to, message, severity: /** @type {const} */ ("error") };
    });
    this.#view.dispatch(setDiagnostics(this.#view.state, diagnostics));
  }

  /** @param {number} line */
  goTo(line) {
    const anchor = this.#line(line).from;
    this.#view.dispatch({ selection: { anchor }, effects: EditorView.scrollIntoView(anchor, { y: "center" }) });
    this.#view.focus();
  }
}
