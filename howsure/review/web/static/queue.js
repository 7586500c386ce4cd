"use strict";

// Keeps the reviewer's hold on the review that is shown, and shows the time that is left to undo.
{
  const RENEW = 20_000;
  const IDLE = 15 * 60_000; // a page that was left open must not hold its review for ever
  const taken = document.getElementById("taken");
  let lastActive = Date.now();
  let shown = null;

  const hold = async ({ isBack } = {}) => {
    if (!taken || Date.now() - lastActive > IDLE) return;
    const query = new URLSearchParams(taken.dataset.query);
    if (isBack) query.set("back", "yes");
    const url = `${taken.dataset.page}/hold?${query}`;
    const response = await post(url);
    const note = response?.ok ? (await response.text()).trim() : shown;
    if (note !== shown) taken.innerHTML = shown = note;
  };

  const noteActivity = (event) => {
    const isBack = Date.now() - lastActive > IDLE || event.type === "focus";
    lastActive = Date.now();
    if (isBack) hold({ isBack });
  };

  if (taken) {
    // A reload or a copied address then leads to this review, whoever holds it by then.
    history.replaceState(null, "", taken.dataset.page + location.search);
    for (const type of ["keydown", "pointermove", "pointerdown", "focus"]) {
      window.addEventListener(type, noteActivity);
    }
    document.querySelector(".reviewer input")?.addEventListener("change", hold);
    setInterval(hold, RENEW);
    hold();
  }

  for (const button of document.querySelectorAll("[data-seconds]")) {
    const duration = 1000 * button.dataset.seconds;
    button.animate({ backgroundSize: ["100% 3px", "0% 3px"] }, duration);
    setTimeout(() => button.classList.add("late"), duration);
  }

  const empty = document.querySelector("[data-again]");
  if (empty) {
    setInterval(async () => {
      const isBusy = document.querySelector("input:focus, [data-seconds]:not(.late)");
      if (isBusy || document.hidden) return; // nobody would see the review that it took
      if (!(await ask(`${ROOT}/static/icon.svg`))) return;
      stored(() => (sessionStorage.howsureUnseen = 1));
      location.replace(empty.dataset.again);
    }, 4000);
  }
}
