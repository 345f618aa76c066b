int play(int wait);

int main(int argc, char** argv) {
  (void)argv;
  return play(argc > 1);
}
