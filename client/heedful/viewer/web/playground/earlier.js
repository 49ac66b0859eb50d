// Texts and results that are no longer on the page, and a list that brings them back.
// A work is { draft, result }: the form as it was, and what came of it if it was run.

const MOST_WORKS = 30;

const isSameText = (a, b) => a.text === b.text && a.question === b.question;
const excerpt = (text) => [...text.trim().slice(0, 200).replace(/\s+/g, " ")].slice(0, 99).join("");

class Earlier {
  works = []; // the latest first
  shown = null; // the work whose result is on the page, which is left out of the list

  constructor(bringBack) {
    this.bringBack = bringBack;
  }

  /** For a text that is about to leave the form. */
  keep(draft) {
    const isBlank = !(draft.text + draft.question).trim();
    if (!isBlank && !this.works.some((work) => isSameText(work.draft, draft))) this.list([{ draft }, ...this.works]);
  }

  /** For a work that is now on the page. It takes the place of its bare text, and of the same answer. */
  show(work) {
    const gist = ({ answer }) => JSON.stringify([answer.call.options, answer.text]);
    const isReplaced = ({ draft, result }) =>
      result ? work.result && draft.text === work.draft.text && gist(result) === gist(work.result) : isSameText(draft, work.draft);
    this.shown = work.result ? work : null;
    this.list([...(work.result ? [work] : []), ...this.works.filter((each) => !isReplaced(each))]);
  }

  list(works) {
    this.works = works.slice(0, MOST_WORKS);
    const items = this.works.filter((work) => work !== this.shown).map((work) => {
      const { draft, result } = work;
      const source = draft.file?.name ?? ((draft.chosen.task === "answer" && draft.question) || draft.text || draft.question);
      const texts = [quoted(excerpt(source)), result ? quoted(excerpt(result.answer.text)) : element("i", {}, "No result")];
      return element("li", {}, element("button", { type: "button", onclick: () => this.bringBack(work) }, ...texts));
    });
    byId("works").replaceChildren(...items);
    byId("earlier").hidden = !items.length;
    byId("earlier-count").textContent = items.length;
  }
}
