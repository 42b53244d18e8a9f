"""What every part of the code generator writes with: LLVM's text, a gang's state, and operations on its values."""
