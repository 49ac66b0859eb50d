from heedful_server.cli import main

main()
