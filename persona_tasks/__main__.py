from persona_tasks.cli.main import main

main()
