/* A long common subsequence of two arrays of numbers.
 *
 * Myers' algorithm finds the longest one if few items are left out of it. Otherwise the items that
 * occur once in each array are matched first, as in patience diff, and Myers' algorithm takes the
 * gaps a bounded number of edits at a time. */
#pragma once

/* The numbers are from 0 and below `range`. Returns, for each item of `a`, the index of its partner
 * in `b`, or -1. The caller frees the array. */
int *subsequence_match(const int *a, int a_count, const int *b, int b_count, int range);
