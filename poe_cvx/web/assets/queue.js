// The play queue: past and upcoming songs, fetched one page at a time.
import { getJson } from "./api.js";

const MAX_EXAMPLES = 30; // the server's limit on `more` and on `less`

// A review and a multinomial for every queued song would fill the storage quota.
const selectPlayerFields = ({ review, multinomial, ...playerFields }) => playerFields;

export class PlayQueue {
  #pendingFetch;

  /**
   * Queue `songs`. A radio continues with the pages after `page` of the API `endpoint` for `query`, and displays its
   * `name`. Any other queue uses `query` only after relevance feedback. A queue's JSON is a valid argument.
   */
  constructor({ songs = [], index = 0, isRadio = false, name, endpoint = "search", query, page = 0, hasMorePages }) {
    Object.assign(this, { songs, index, isRadio, name, endpoint, query, page, hasMorePages: hasMorePages ?? isRadio });
  }

  get hasSearchQuery() {
    return this.endpoint === "search" && Boolean(this.query);
  }

  get current() {
    return this.songs[this.index];
  }

  get hasNext() {
    return this.index + 1 < this.songs.length || this.hasMorePages;
  }

  /** Fetch pages until there is a song at `index` or no page remains. */
  async fetchUpTo(index) {
    while (index >= this.songs.length && this.hasMorePages) {
      await (this.#pendingFetch ??= this.#fetchNextPage().finally(() => (this.#pendingFetch = null)));
    }
  }

  async #fetchNextPage() {
    const { songs, page, pages } = await getJson(this.endpoint, { ...this.query, page: this.page + 1 });
    const queuedIds = new Set(this.songs.map(({ id }) => id));
    const newSongs = songs.filter(({ id }) => !queuedIds.has(id)).map(selectPlayerFields);
    Object.assign(this, { songs: [...this.songs, ...newSongs], page, hasMorePages: page < pages });
  }

  /**
   * Return a queue of the songs up to the current one, then the search results with that song added as relevance
   * feedback. `feedbackKind` is "more" or "less".
   */
  withFeedback(feedbackKind) {
    const { id } = this.current;
    const excludeCurrent = (ids = []) => ids.filter((otherId) => otherId !== id).slice(1 - MAX_EXAMPLES);
    const { name, query: previousQuery } = this.hasSearchQuery ? this : { name: "all songs", query: {} };
    const query = {
      ...previousQuery,
      more: excludeCurrent(previousQuery.more),
      less: excludeCurrent(previousQuery.less),
    };
    query[feedbackKind].push(id);
    return new PlayQueue({ songs: this.songs.slice(0, this.index + 1), index: this.index, isRadio: true, name, query });
  }
}
