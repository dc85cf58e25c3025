package main

func Example() {
	main()
	// Output:
	// refused: expected version 3, found 4
	// compacted: 1 removed
	// v1 typed {"text":"Hello"}
	// v3 saved {"text":"Hello, world"}
	// v4 typed {"text":"!"}
}
