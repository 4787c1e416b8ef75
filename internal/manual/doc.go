// Package manual checks the README and the pages in docs. Each block of Go on a page must appear in
// a file that is compiled, and each link must lead to a file or a heading that exists.
//
// A block that is in no Example and no example module belongs in a test file of this package that is
// named after its page.
package manual
