// Inside Airflow, prefers-color-scheme ignores the theme chosen there, so copy it from the host page.
const host = window.frameElement?.ownerDocument.documentElement;
if (host) {
  const follow = () => {
    document.documentElement.dataset.theme = host.classList.contains("dark") ? "dark" : "light";
  };
  follow();
  new MutationObserver(follow).observe(host, { attributeFilter: ["class"] });
}
