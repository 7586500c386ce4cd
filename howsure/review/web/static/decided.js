"use strict";

// One request searches one stretch of the record. This asks for the next until a page is full.
(async () => {
  const found = document.getElementById("found");
  let next = document.getElementById("next");
  while (next.matches("[data-further]") && found.children.length < found.dataset.size) {
    const response = await fetch(next.querySelector("a").href).catch(() => null);
    if (!response?.ok) return; // the link still leads on
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    found.append(...page.getElementById("found").children);
    found.hidden = !found.children.length;
    next.replaceWith(page.getElementById("next"));
    next = document.getElementById("next");
  }
  document.getElementById("none").hidden = !found.hidden;
})();
