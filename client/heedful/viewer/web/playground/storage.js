// Keeps the page's texts and results through a reload, in storage that goes with the tab.

const storageKey = (index) => `heedful ${DATA.version} ${location.pathname} ${index}`;

/** What `keepThroughReload` stored last, with null for an item that did not fit. */
function storedItems() {
  try {
    const length = Number(sessionStorage.getItem(storageKey("length")));
    return Array.from({ length }, (_, index) => JSON.parse(sessionStorage.getItem(storageKey(index))));
  } catch {
    return []; // The browser forbids storage.
  }
}

/** Whether all of them were stored. The first have the first claim on the room. */
function storeItems(items) {
  const succeeds = (action) => {
    try {
      action();
      return true;
    } catch {
      return false;
    }
  };
  succeeds(() => {
    for (const key of Object.keys(sessionStorage)) if (key.startsWith(storageKey(""))) sessionStorage.removeItem(key);
    sessionStorage.setItem(storageKey("length"), items.length);
  });
  return items.map((item, index) => succeeds(() => sessionStorage.setItem(storageKey(index), JSON.stringify(item)))).every(Boolean);
}

/** Stores `items()` whenever the page may be about to go. If they do not fit, the browser asks before it leaves. */
function keepThroughReload(items) {
  addEventListener("beforeunload", (event) => storeItems(items()) || event.preventDefault());
  // A phone may drop a hidden page without notice.
  document.addEventListener("visibilitychange", () => document.hidden && storeItems(items()));
}
