from rainrig_core.cli import main

main()
