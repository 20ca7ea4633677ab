// mdBook splits text only at spaces, so a name after a dot cannot be found. This indexes its sections afresh.
/* global SearchTerms */

/**
 * @typedef {{id: string, title: string, body: string}} Section
 * @typedef {{addField: (name: string) => void, addDoc: (section: Section) => void, saveDocument: (save: boolean) => void,
 *   search: (query: string, options: object) => {ref: string, score: number}[]}} SearchIndex
 * @typedef {(() => SearchIndex) & {Index: {load: (saved: {documentStore: {docs: Record<string, Section>}}) => object}}} Elasticlunr
 */

(() => {
  const page = /** @type {{elasticlunr?: Elasticlunr, search: {doc_urls: string[]}}} */ (/** @type {unknown} */ (window));
  const { elasticlunr } = page;
  if (!elasticlunr) return;

  /** The driver's names may end in a version. @param {string} text @returns {string[]} */
  const words = (text) => text.toLowerCase().replace(/_v\d\b/g, "").match(/\w*[a-z]\w*|\b100\b/g) ?? [];

  /** Whether the query holds the term, or is its last name, as `empty_cache` is of `torch.cuda.empty_cache`.
   * A whole sentence that merely mentions a term is left to the text.
   * @param {string[]} query @param {string} term */
  function isAsked(query, term) {
    const [own, asked] = [words(term), ` ${query.join(" ")} `];
    const isQualifier = (/** @type {string} */ word) => own.includes(word) || /^(torch|tensor|cuda|stream|true|runtimeerror|error|is|very)$/.test(word);
    const name = /[.:](\w+_\w+)$/.exec(term)?.[1].toLowerCase();
    return query.every(isQualifier) && (asked.includes(` ${name} `) || own.every((word) => query.includes(word)));
  }

  elasticlunr.Index.load = ({ documentStore: { docs } }) => {
    const index = elasticlunr();
    for (const field of ["title", "body"]) index.addField(field);
    index.saveDocument(false);
    const sections = Object.values(docs).map(({ id, title, body }) => ({ id, title: words(title).join(" "), body: words(body).join(" ") }));
    for (const section of sections) index.addDoc(section);

    /** A section is worth the rarity of each word that it has, so that one rare word beats many of a common one.
     * @param {string[]} query */
    function ranked(query) {
      /** @type {Map<string, number>} */
      const worth = new Map();
      /** @param {string} ref @param {number} more */
      const add = (ref, more) => worth.set(ref, (worth.get(ref) ?? 0) + more);
      for (const word of new Set(query)) {
        /** @param {boolean} expand */
        const search = (expand) => index.search(word, { fields: { title: { boost: 2 }, body: { boost: 1 } }, expand });
        const whole = search(false);
        const hits = whole.length ? whole : search(true);
        for (const { ref, score } of hits) add(ref, Math.log(sections.length / hits.length) * (1 + score / hits[0].score));
      }
      for (const { id, title, body } of query.length > 1 ? sections : []) if (` ${title} ${body} `.includes(` ${query.join(" ")} `)) add(id, 5);
      // These pages list everything, and so have every word of a long question.
      for (const [ref, sum] of query.length > 2 ? worth : []) if (/^(symptoms|glossary)\./.test(page.search.doc_urls[Number(ref)])) worth.set(ref, sum / 2);
      return [...worth].sort((a, b) => b[1] - a[1]).map(([ref]) => ref);
    }

    // A teaser must not give away a prediction. So from a page's first one on, it shows how the page opens.
    /** @type {Map<string, {opening: string, isPast: boolean}>} */
    const pages = new Map();
    const teased = Object.fromEntries(Object.entries(docs).map(([ref, doc]) => {
      const [name, [before, ...after]] = [page.search.doc_urls[Number(ref)].split("#")[0], doc.body.split(/Predict\.|Reference:/)];
      const { opening, isPast } = pages.get(name) ?? { opening: before, isPast: false };
      pages.set(name, { opening, isPast: isPast || after.length > 0 });
      return [ref, { ...doc, body: isPast ? opening : before }];
    }));

    return {
      /** @param {string} text */
      search(text) {
        const query = words(text);
        const places = Object.keys(SearchTerms).filter((place) => SearchTerms[place].split(", ").some((term) => isAsked(query, term)));
        const refs = new Set([...places.map((place) => String(page.search.doc_urls.indexOf(place))), ...ranked(query)]);
        return [...refs].filter((ref) => docs[ref]).map((ref) => ({ ref, doc: teased[ref] }));
      },
    };
  };
})();
