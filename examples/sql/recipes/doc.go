// Package recipes has the code of docs/recipes.md, for you to copy. Each file has one recipe. The
// tests that need PostgreSQL are in the folder above.
package recipes

// Product is one row of the table products.
type Product struct {
	ID       string
	Category string
	Cents    int
}
