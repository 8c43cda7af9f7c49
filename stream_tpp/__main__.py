from stream_tpp.cli.main import main

main()
