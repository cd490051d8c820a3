// Shows an answer as it grows. Code fences, `code`, **bold** and headings get elements; all else stays as written.

class AnswerText {
  #root;
  /** The root, or the code block that is open. */
  #block;
  #fence = "";
  /** The unfinished line, which is plain text until it ends. */
  #line = new Text();

  constructor(root) {
    this.#root = this.#block = root;
  }

  append(text) {
    for (const piece of text.split(/(\n)/).filter(Boolean)) {
      this.#line.appendData(piece);
      if (!this.#line.parentNode) this.#block.append(this.#line);
      if (piece === "\n") this.endLine();
    }
  }

  endLine() {
    const text = this.#line.data;
    const fence = text.match(/^\s*(`{3,})([^`]*)$/);
    if (fence && !this.#fence) {
      this.#fence = fence[1];
      this.#block = element("pre", "");
      this.#line.replaceWith(this.#block);
    } else if (fence?.[1].startsWith(this.#fence) && !fence[2].trim()) {
      this.#fence = "";
      this.#block = this.#root;
      this.#line.remove();
    } else if (!this.#fence) {
      this.#line.replaceWith(...AnswerText.#styled(text));
    }
    this.#line = new Text();
  }

  static #styled(line) {
    const heading = line.match(/^#{1,6} (.*)/s);
    if (heading) return [element("strong", "", ...AnswerText.#styled(heading[1]))];
    return line.split(/(`[^`]+`|\*\*[^*\s][^*]*\*\*)/).map((part, index) => {
      if (index % 2 === 0) return part;
      return part[0] === "`" ? element("code", "", part.slice(1, -1)) : element("strong", "", part.slice(2, -2));
    });
  }
}
