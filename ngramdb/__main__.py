from ngramdb.cli import main

main()
