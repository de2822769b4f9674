// Source links. Whatever came from the source carries keys such as "at-3-8-3-13": the line and
// column where a span starts, and where it ends.

export function parseKeys(keys) {
  return keys.split(" ").filter((key) => key.startsWith("at-"));
}

export function spanOf(key) {
  const [line, column, endLine, endColumn] = key.split("-").slice(1).map(Number);
  return { line, column, endLine, endColumn };
}

/** What the user picked: a whole source line, or the spans of some line, node or remark. */
export class Pick {
  constructor({ line = null, keys = "" }) {
    this.keys = new Set(parseKeys(keys));
    this.spans = [...this.keys].map(spanOf);
    this.lines = line ? [line] : [...new Set(this.spans.map((span) => span.line))];
    this.lines.sort((a, b) => a - b);
    this.prefix = line ? `at-${line}-` : null;
    this.id = this.prefix ?? keys;
  }

  matches(keys) {
    if (!keys) return false;
    if (this.prefix) return keys.includes(this.prefix);
    return keys.split(" ").some((key) => this.keys.has(key));
  }

  /** How many lines of a function this marks, given its `[keys, count]` pairs. */
  count(links) {
    return links.reduce((sum, [keys, count]) => sum + (this.matches(keys) ? count : 0), 0);
  }
}
