from tools.reference import FOLDER, PAGES, render

for page in PAGES:
    (FOLDER / f"{page}.md").write_text(render(page), "utf-8")
