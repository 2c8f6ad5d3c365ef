// Package offheap reserves the engine's large arrays outside Go's heap, where
// they would let as much garbage pile up as they are large. Systems without mmap
// use the heap all the same.
package offheap
