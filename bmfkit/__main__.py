from bmfkit.cli import main

main()
