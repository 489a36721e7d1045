"""The `persona-tasks` program."""

from persona_tasks.system.loading import lasting_imports

with lasting_imports():
    from persona_tasks.cli.main import main

if __name__ == "__main__":
    main()
