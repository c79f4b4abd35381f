// Fetches the page again every two seconds and changes only what differs, so that focus and selections stay.

const content = document.getElementById("content");
const status = document.getElementById("status");
const search = document.querySelector("input[type=search]");
let timer;
let latest = 0;

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE) return old.replaceWith(fresh);
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, index) => (index < olds.length ? patch(olds[index], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  let state = "Live";
  try {
    if (!document.hidden) {
      const text = await (await fetch(location.href)).text();
      if (turn !== latest) return;
      patch(content, new DOMParser().parseFromString(text, "text/html").getElementById("content"));
    }
  } catch {
    state = "Not connected";
  }
  if (status.textContent !== state) status.textContent = state;
  status.classList.toggle("lost", state !== "Live");
  if (turn === latest) timer = setTimeout(refresh, 2000);
}

search?.addEventListener("input", () => {
  history.replaceState(null, "", search.value ? `?q=${encodeURIComponent(search.value)}` : location.pathname);
  refresh();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && search && document.activeElement !== search) {
    event.preventDefault();
    search.focus();
  }
});
document.addEventListener("visibilitychange", refresh);
timer = setTimeout(refresh, 2000);
