#include <gtest/gtest.h>

#include "support/diagnostic.h"
#include "support/integer.h"

namespace tl {
namespace {

TEST(Text, StringLiteralsCannotBeEscapedFrom) {
  EXPECT_EQ(c_string_literal("a\"b\\\n1"), R"("a\"b\\\0121")");
}

TEST(Text, FloatsAlwaysLookLikeFloats) {
  EXPECT_EQ(float_text(2), "2.0");
  EXPECT_EQ(float_text(0.1), "0.1");
  EXPECT_EQ(float_text(1e30), "1e+30");
}

TEST(Integer, DivisionRoundsTheSameWayForEverySign) {
  EXPECT_EQ(floor_div(-7, 2), -4);
  EXPECT_EQ(floor_div(7, -2), -4);
  EXPECT_EQ(floor_mod(-7, 2), 1);
  EXPECT_EQ(ceil_div(7, -2), -3);
  EXPECT_EQ(ceil_div(-7, -2), 4);
}

TEST(Diagnostic, TextHasEveryPlace) {
  const CompileError raised(
      error("code", {intern("k.py"), 3}, "bad ", 7).note({intern("k.py"), 1}, "made here").help("mend it"));
  EXPECT_STREQ(raised.what(), "k.py:3: bad 7\nk.py:1: note: made here\nhelp: mend it");
}

}  // namespace
}  // namespace tl
