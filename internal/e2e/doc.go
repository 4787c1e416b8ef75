// Package e2e holds the suites that use the library as a program would, on
// miniredis, on every real server and on every topology. It has only tests.
package e2e
