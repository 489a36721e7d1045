// Remembers the login's key, and adds it to an address that came without: a bookmark, a link in a notice.
"use strict";

{
  const address = new URL(location);
  const given = address.searchParams.get("login");
  const known = localStorage.getItem("login");
  if ("loggedIn" in document.currentScript.dataset) {
    if (given) localStorage.setItem("login", given);
  } else if (known && known !== given && address.pathname !== "/login") {
    address.searchParams.set("login", known);
    location.replace(address);
  }
}
