// Shows a browser notice when a task has a request or a question. A notice holds no task text.
"use strict";

const NOTICE_SECONDS = 3;
const SHOWN_KEY = "persona-tasks-noticed";

const noticeButton = document.getElementById("notices");

async function showNotices() {
  const response = await fetch("/asking");
  if (!response.ok) return;
  const asking = await response.json();
  // Shared by all tabs, so that each request is shown once.
  const shown = JSON.parse(localStorage.getItem(SHOWN_KEY) ?? "[]");
  localStorage.setItem(SHOWN_KEY, JSON.stringify(asking.map(({ id }) => id)));
  for (const { id, kind, taskId } of asking.filter(({ id }) => !shown.includes(id))) {
    const notice = new Notification(noticeButton.dataset[kind], { body: taskId.slice(0, 13), tag: id });
    notice.addEventListener("click", () => {
      window.focus();
      location.assign(`/tasks/${taskId}`);
    });
  }
}

async function keepNoticing() {
  noticeButton.hidden = Notification.permission !== "default";
  while (Notification.permission === "granted") {
    await showNotices().catch(() => {}); // the daemon may be restarting
    await new Promise((resolve) => setTimeout(resolve, NOTICE_SECONDS * 1000));
  }
}

if (noticeButton && "Notification" in window) {
  noticeButton.addEventListener("click", () => Notification.requestPermission().then(keepNoticing));
  keepNoticing();
}
