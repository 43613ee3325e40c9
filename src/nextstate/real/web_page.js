// Runs in every frame before the page's own scripts. It numbers elements, and tells whether the page is still changing.
(() => {
  if (window.__nextstate) return;
  // A longer timer or animation usually hides a message or ends a session, and the agent should see the page before it.
  const LONGEST_DELAY = 1000;

  const shadowRoots = new WeakMap();
  const attachShadow = Element.prototype.attachShadow;
  Element.prototype.attachShadow = function (options) {
    const root = attachShadow.call(this, options);
    shadowRoots.set(this, root); // A closed root cannot be reached later.
    observe(root);
    return root;
  };

  let hasChanged = false;
  const observer = new MutationObserver(records => {
    if (records.some(record => record.attributeName !== "bid")) hasChanged = true;
  });
  const observe = root =>
    observer.observe(root, { subtree: true, childList: true, attributes: true, characterData: true });
  observe(document);

  // These are the short timers that have yet to fire for the first time.
  const timers = new Set();
  let runningDelay = null;
  for (const name of ["setTimeout", "setInterval"]) {
    const start = window[name].bind(window);
    window[name] = (callback, milliseconds, ...values) => {
      if (typeof callback !== "function") return start(callback, milliseconds, ...values);
      const delay = Number(milliseconds) || 0;
      const id = start(() => {
        timers.delete(id);
        runningDelay = delay;
        try {
          callback.apply(window, values);
        } finally {
          runningDelay = null;
        }
      }, delay);
      // A timer that sets another like itself is a clock, which never finishes.
      if (delay <= LONGEST_DELAY && delay !== runningDelay) timers.add(id);
      return id;
    };
  }
  for (const name of ["clearTimeout", "clearInterval"]) {
    const clear = window[name].bind(window);
    window[name] = id => {
      timers.delete(Number(id));
      clear(id);
    };
  }

  const isShortAnimation = animation =>
    animation.playState === "running" && animation.effect?.getComputedTiming().endTime <= LONGEST_DELAY;

  let elements = new Map();
  const givenIds = new Set();

  function numberElements(prefix) {
    const present = new Set();
    const roots = [document];
    for (const root of roots) {
      for (const element of root.querySelectorAll("*")) {
        present.add(element);
        const shadowRoot = element.shadowRoot ?? shadowRoots.get(element);
        if (shadowRoot) roots.push(shadowRoot);
      }
    }
    const previous = elements;
    elements = new Map();
    for (const element of present) {
      // An element that the page copied has the id of its original. It keeps that only if the original is gone.
      let bid = element.getAttribute("bid");
      const owner = previous.get(bid);
      const isTaken = elements.has(bid) || (owner !== element && present.has(owner));
      if (!givenIds.has(bid) || isTaken) {
        bid = `${prefix}${givenIds.size + 1}`;
        givenIds.add(bid);
        element.setAttribute("bid", bid);
      }
      elements.set(bid, element);
    }
  }

  Object.defineProperty(window, "__nextstate", {
    value: {
      numberElements,
      element: bid => (elements.get(bid)?.isConnected ? elements.get(bid) : null),
      // Returns what the frame has done since the last call: "loading", "busy" or "idle".
      activity() {
        const isBusy = hasChanged || timers.size > 0 || document.getAnimations().some(isShortAnimation);
        hasChanged = false;
        if (document.readyState === "loading") return "loading";
        return isBusy ? "busy" : "idle";
      },
    },
  });
})();
