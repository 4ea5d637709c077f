// Replaces the first stratum's view by the one that the URL's query names, before any other script reads the page.
{
  const selector = document.getElementById("stratum-selector"), view = document.getElementById("view");
  const templates = [...document.querySelectorAll("template[data-stratum]")];
  const requested = new URLSearchParams(location.search).get("stratum");
  const content = templates.find((template) => template.dataset.stratum === requested)?.content;
  if (content) {
    // An image that several strata share is embedded in only one of them.
    const roots = [document, ...templates.map((template) => template.content)];
    for (const image of content.querySelectorAll("img[data-copy]")) {
      image.src = roots.map((root) => root.getElementById(image.dataset.copy)).find(Boolean).src;
      delete image.dataset.copy;
    }
    view.replaceChildren(content);
    view.dataset.stratum = requested;
  }
  const stratum = view.dataset.stratum;
  if (requested !== null && requested !== stratum) {
    const message = `This report has no “${requested}”, so it shows ${stratum}.`;
    document.querySelector("header").append(Object.assign(document.createElement("p"), { className: "banner", textContent: message }));
  }
  document.title += `: ${stratum}`;
  document.querySelector("#view nav").prepend(selector.parentElement);
  // The browser restores a control's last value when the reader goes back.
  addEventListener("pageshow", () => { selector.value = stratum; });
  selector.value = stratum;
  selector.onchange = () => { location.search = new URLSearchParams({ stratum: selector.value }); };
}
