package main

func Example() {
	main()
	// Output:
	// handled 300: [[kettle 200] [mug 500]]
	// handled 1: [[kettle 200]]
}
